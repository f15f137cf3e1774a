/* Chooses between hardware virtualisation and emulation. */
#pragma once

#include "config/config.h"

#include <sys/types.h>

#define TV_KVM_DEVICE "/dev/kvm"

typedef struct {
    const char *cpuinfo;
    /* Gives 0 if a jail can open the KVM device, else errno. Called only when the CPU has
     * virtualisation: elsewhere a device of that name is not KVM. */
    int (*try_kvm)(void);
} TvHostCpu;

const TvHostCpu *tv_host_cpu(void);

/* Never chooses TV_ISOLATION_AUTO. The error holds the cure. */
bool tv_isolation_choose(const TvHostCpu *host, TvIsolation wanted, TvIsolation *chosen,
                         GError **error);

/* The group that owns the KVM device. */
gid_t tv_kvm_group(void);
