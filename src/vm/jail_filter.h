/* The system calls that no jailed program may make. */
#pragma once

#include "base/error.h"

#include <seccomp.h>

#define TV_FILTER_REFUSAL SCMP_ACT_ERRNO(EPERM)

/* `calls` names system calls, with spaces between them. */
bool tv_filter_refuse(scmp_filter_ctx filter, const char *calls);

/* A new file that holds the compiled seccomp program, or -1. */
int tv_jail_filter(GError **error);
