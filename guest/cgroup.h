/* Each command's cgroup. All lie under one whose limits keep the agent itself alive. */
#pragma once

#include "wire/fault.h"

typedef struct {
    char path[64];
    int members; /* cgroup.procs, open for writing */
    int64_t memory_kills;
    int64_t refused_forks;
} TvCgroup;

bool tv_cgroup_prepare(TvFault *fault);

bool tv_cgroup_make(TvCgroup *group, TvFault *fault);
void tv_cgroup_kill(const TvCgroup *group);

/* "memory", "processes" or "disk" if the sandbox has met that limit since the group was made. */
const char *tv_cgroup_limit_met(const TvCgroup *group);

/* The number after `label` in a file of the group that holds all commands. */
int64_t tv_cgroup_total(const char *file, const char *label);

/* Removes the group, now or once its last process has gone. */
void tv_cgroup_release(TvCgroup *group);

/* Removes the released groups that have become empty. */
void tv_cgroup_sweep(void);
