/* Runs git on hostile bytes: in a jail, with an empty repository and none of the user's files. */
#pragma once

#include "base/error.h"
#include "wire/stream.h"

/* Runs a fixed shell script. `input` and `output` are files that the jail may keep for its own.
 * When git itself gives up, the error is TV_ERROR_DAMAGED. */
bool tv_git_run(const char *script, int input, int output, const TvWait *wait, GError **error);
