/* Walks a tree, the host's or a guest's, and picks what belongs to the workspace. */
#pragma once

#include "workspace/ignore.h"

typedef struct {
    /* As tv_root_list. The names are checked here. */
    bool (*list)(void *data, const char *folder, GPtrArray *children, GError **error);
    /* As tv_root_read, with the limit TV_IGNORE_BYTES_MAX. */
    GBytes *(*read)(void *data, const char *path, GError **error);
    /* As tv_repository_tracked, for the top and for each folder with a .git. May be NULL. */
    bool (*tracked)(void *data, const char *folder, GPtrArray *paths, GError **error);
    void *data;
} TvTreeReader;

/* Entries with a path and a type, each folder straight before what it holds. Tracked paths, and
 * the `known` entries (which may be NULL), are picked whatever the rules say. Nothing of a git
 * directory is. */
GPtrArray *tv_select(const TvTreeReader *reader, TvIgnore *rules, const GPtrArray *known,
                     GError **error);
