/* The archive that a guest's kernel starts from: the agent and the kernel's modules. */
#pragma once

#include "vm/kernel.h"

/* A new file in memory, or -1. */
int tv_initrd_make(const TvKernel *kernel, GError **error);

const TvDigest *tv_agent_digest(void);
