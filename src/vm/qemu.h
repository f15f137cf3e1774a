/* QEMU's command line. */
#pragma once

#include "config/config.h"

typedef struct {
    int64_t memory_mb;
    int64_t cpus;
    int64_t disk_mb;
} TvShape;

/* Paths and descriptors are as the jail sees them. */
typedef struct {
    TvIsolation isolation;
    TvShape shape;
    const char *root;
    int memory, disk, channel, monitor;

    const char *kernel; /* set for a boot, with initrd */
    int initrd;
    int incoming; /* otherwise, where the devices' state arrives */
} TvQemuSetting;

/* The guest's console goes to its stdout. */
GStrv tv_qemu_command(const TvQemuSetting *setting);

/* Changes whenever the installed QEMU does. */
char *tv_qemu_identity(GError **error);
