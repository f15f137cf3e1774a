/* From the kernel's hand-over to a root file system that is ready for work. */
#pragma once

#include "wire/fault.h"

/* Returns the descriptor of the channel to the host, or -1. */
int tv_boot(TvFault *fault);

/* Writes a kernel setting, such as a file under /proc/sys. False with errno set. */
bool tv_setting_write(const char *path, const char *value);

/* The folder in which the overlay keeps what differs from the image. The descriptor is shared. */
int tv_boot_changes(void);
