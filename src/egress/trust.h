/* Gathers the CAs that may vouch for servers. */
#pragma once

#include "base/error.h"

/* A file in memory with the system's CAs and those of `ca_files`, which ends with NULL, or is. */
int tv_trust_gather(const char *const *ca_files, GError **error);
