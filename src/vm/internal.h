/* The inside of a VM, for the files of this folder. */
#pragma once

#include "vm/jail.h"
#include "vm/pages.h"
#include "vm/vm.h"
#include "wire/channel.h"

#include <stdatomic.h>

struct TvVm {
    TvShape shape;
    bool restored;
    TvJail *jail;
    TvChannel *channel;
    int monitor;
    int console;
    int memory;
    int disk;
    int devices; /* where QEMU saves them */
    int devices_in_jail;
    int process;  /* QEMU's folder in /proc */
    int incoming; /* where a restore sends the devices' state */
    atomic_bool used;
    int64_t greeted_real_us, greeted_monotonic_us;

    GMutex lock;
    GCond ended;
    int holders;
    const char *fate;
    char *last_words; /* the end of its console */
    TvVmListener *listener;
    void *listener_data;
    GQueue unheard; /* notes that came before it */
};

/* Opens the guest's RAM inside QEMU's address space. The caller closes memory->fd. */
bool tv_vm_open_memory(const TvVm *vm, TvMemory *memory, GError **error);

/* The channel's `hear`. */
bool tv_vm_hear(const TvMessage *note, void *vm);

/* Fills in the jail and the descriptors. */
bool tv_vm_launch(TvVm *vm, const TvVmPlan *plan, GError **error);
