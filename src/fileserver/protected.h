/* The files in a writable mount that make the host run things, and so stay as they are.
 *
 * They are known by path. A read-only bind would not do: the kernel drops it when the host
 * replaces the file, as git and most editors do at every save. */
#pragma once

#include "base/scoped.h"

/* How many folders down the search goes. */
#define TV_PROTECTED_DEPTH 4

typedef struct TvProtected TvProtected;

/* Searches a folder, whose path has no link in it. */
TvProtected *tv_protected_find(const char *folder);

/* Whether the path is a protected file, or lies in a protected folder. */
bool tv_protected_covers(const TvProtected *found, const char *path);

/* Whether the path leads to something protected, and so must keep its name and stay open. */
bool tv_protected_pins(const TvProtected *found, const char *path);

/* Whether a mount of this folder would begin past the names by which its files are known. */
bool tv_protected_lies_above(const char *folder);

void tv_protected_free(TvProtected *found);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvProtected, tv_protected_free)
