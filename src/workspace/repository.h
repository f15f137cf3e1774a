/* What git knows about a folder on the host. Nothing reads the repository's own config, which can
 * name programs to run. */
#pragma once

#include "wire/stream.h"
#include "workspace/ignore.h"

/* The path that a file of one line gives after `label`, as in a worktree or submodule; or NULL. */
char *tv_repository_pointer(const char *folder, const char *name, const char *label);

/* The rules that come from outside the folder: the user's global ones, the repository's
 * info/exclude, and each .gitignore above it. They stand in the folder. */
TvIgnore *tv_repository_rules(const char *folder, GError **error);

/* Appends the paths, from the folder, that git tracks under it. There are none outside a
 * repository, or when git cannot read its index alone. */
bool tv_repository_tracked(const char *folder, GPtrArray *paths, const TvWait *wait,
                           GError **error);
