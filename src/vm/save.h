/* Writes a VM's state into a folder. */
#pragma once

#include "vm/vm.h"

/* The files of a saved VM. */
#define TV_SAVED_DEVICES "devices"
#define TV_SAVED_MEMORY "memory"
#define TV_SAVED_DISK "disk"

#define TV_SAVED_DEVICES_MAX ((size_t)4 * 1024 * 1024)

/* Has the guest flush its disk if it can, drains the channel and stops the CPUs. Open streams only
 * wait. One thread at a time may freeze a VM, and a VM that cannot be stopped is killed. */
bool tv_vm_freeze(TvVm *vm, GError **error);

/* Saves a frozen VM. Of a restored one's memory, it keeps what differs from its template. */
bool tv_vm_save(TvVm *vm, const char *folder, GError **error);

/* Lets a frozen VM go on, at the present time. */
void tv_vm_thaw(TvVm *vm);
