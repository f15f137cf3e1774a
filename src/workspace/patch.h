/* Writes a sandbox's changes as git would show them. */
#pragma once

#include "workspace/changes.h"

#define TV_PATCH_BYTES_MAX ((size_t)256 << 20) /* of the changed files, before and after */

/* The ways to show them, NULL-ended: "patch", "binary" (with binary files' contents) and "stat". */
extern const char *const TV_PATCH_FORMATS[];

/* Returns a file with no name, to be read from its start. */
int tv_patch_write(const TvChanges *changes, const char *format, const char *scratch,
                   const TvWait *wait, GError **error);
