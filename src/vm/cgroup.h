/* Caps on a jail's memory, CPU and processes, where the host delegates a cgroup to the daemon. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct {
    char *path;
    int members; /* cgroup.procs, open for writing */
} TvCgroup;

/* Takes over this process's cgroup, if it is delegated and holds no one else. The error says why
 * not. Call it once, before the first jail. */
bool tv_cgroup_adopt(GError **error);

bool tv_cgroup_is_adopted(void);

/* Leaves *cgroup NULL when none was adopted. A limit of 0 is none. */
bool tv_cgroup_new(int64_t memory_mb, int64_t cpus, TvCgroup **cgroup, GError **error);

void tv_cgroup_free(TvCgroup *cgroup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvCgroup, tv_cgroup_free)
