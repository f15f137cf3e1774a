/* Copies from the host into a sandbox, for what the operator named. */
#pragma once

#include "sandbox/sandbox.h"
#include "wire/message.h"

/* The copy takes the place of `guest`, or merges into it when both are folders. Its owner is
 * `user`, or for NULL the one that commands run as. */
bool tv_copy_in(TvSandbox *sandbox, const TvRequester *by, const char *host, const char *guest,
                const char *user, GError **error);

/* The request that such a copy starts with. `path` and `name` are as in TvTreeTarget. */
TvMessage *tv_copy_in_request(const TvSandbox *sandbox, const char *path, const char *name,
                              const char *user);
