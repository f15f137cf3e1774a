/* Where a path leads, and through which links. realpath would tell neither the links, nor where
 * one that dangles would lead. */
#include "base/route.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

/* The kernel's own limit. */
#define LINKS_MAX 40

static char *follow(const char *start, const char *path, GPtrArray *links)
{
    char *place = g_strdup(g_path_is_absolute(path) ? "/" : start);
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (char **name = names; *name && place; name++) {
        g_autofree char *folder = place;
        place = g_canonicalize_filename(*name, folder);
        g_autofree char *target = g_file_read_link(place, NULL);
        if (target) {
            g_ptr_array_add(links, place);
            place = links->len > LINKS_MAX ? NULL : follow(folder, target, links);
        }
    }
    return place;
}

TvRoute *tv_route_trace(const char *path)
{
    TvRoute *route = g_new(TvRoute, 1);
    route->links = g_ptr_array_new_with_free_func(g_free);
    route->end = follow("/", path, route->links);
    return route;
}

void tv_route_free(TvRoute *route)
{
    g_free(route->end);
    g_ptr_array_unref(route->links);
    g_free(route);
}

int tv_open_without_links(int folder, const char *path, int flags)
{
    /* A FIFO must not block the opening, but O_PATH takes no such flag. */
    const struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY)),
        .resolve = RESOLVE_NO_SYMLINKS | (folder == AT_FDCWD ? 0 : RESOLVE_BENEATH),
    };
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}
