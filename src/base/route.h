/* Where a path leads, and through which links. */
#pragma once

#include "base/scoped.h"

typedef struct {
    char *end;        /* has no link in it, and may not exist; NULL when the links go in a circle */
    GPtrArray *links; /* the paths of those passed, each with no further link in it */
} TvRoute;

/* `path` is absolute. */
TvRoute *tv_route_trace(const char *path);

void tv_route_free(TvRoute *route);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvRoute, tv_route_free)

/* As openat, but a link on the way is ELOOP, and no path leaves a folder other than AT_FDCWD. */
int tv_open_without_links(int folder, const char *path, int flags);
