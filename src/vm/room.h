/* Whether the host has room for another VM. */
#pragma once

#include "vm/qemu.h"

typedef struct {
    int64_t memory_mb;
    int64_t disk_mb;
} TvRoom;

/* What the host has free now; the disk is the one that holds `folder`. */
TvRoom tv_room_measure(const char *folder);

/* Memory and disk are taken as a guest uses them, so this admits a VM and reserves nothing. */
bool tv_room_check(const TvRoom *room, const TvShape *shape, GError **error);
