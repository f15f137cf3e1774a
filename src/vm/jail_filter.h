/* The system calls that no jailed program may make. */
#pragma once

#include "base/error.h"

/* A new file that holds the compiled seccomp program, or -1. */
int tv_jail_filter(GError **error);
