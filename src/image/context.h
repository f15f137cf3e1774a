/* The folder that a build may copy from, less what its .dockerignore leaves out. */
#pragma once

#include "base/units.h"

typedef struct TvContext TvContext;

TvContext *tv_context_open(const char *folder, GError **error);

typedef struct {
    char *path; /* on the host, with no link in it */
    char *name; /* as the Dockerfile found it */
    bool is_folder;
} TvSource;

/* The TvSource of all that COPY's patterns match within the folder, which is one at least. Only a
 * pattern with a wildcard may match nothing. */
GPtrArray *tv_context_find(const TvContext *context, char *const *patterns, GError **error);

/* `path` is a source's, or lies below one. A folder stays while something in it could. */
bool tv_context_leaves_out(const TvContext *context, const char *path, bool is_folder);

void tv_context_free(TvContext *context);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvContext, tv_context_free)
