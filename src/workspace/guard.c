/* toolvm's own files, which no workspace carries in or out. */
#include "workspace/guard.h"

#include "workspace/entry.h"

#include <stdlib.h>

static char *resolve(const char *path);

static char *resolve_parent(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *real = resolve(parent);
    return g_build_filename(real, tv_path_name(path), NULL);
}

static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    return real ? real : resolve_parent(path);
}

GStrv tv_guard_places(const char *state, const char *cache, const char *config)
{
    g_autofree char *usual = g_build_filename(g_get_user_config_dir(), "toolvm", NULL);
    const char *const named[] = {state, cache, config, usual};
    GStrv places = g_new0(char *, 2 * G_N_ELEMENTS(named) + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(named); i++) {
        /* One that is a link can be changed at either end. */
        places[2 * i] = resolve(named[i]);
        places[2 * i + 1] = resolve_parent(named[i]);
    }
    return places;
}

bool tv_guard_covers(char *const *places, const char *folder, const char *path)
{
    g_autofree char *whole = tv_path_join(folder, path);
    for (char *const *place = places; *place; place++)
        if (tv_path_within(whole, *place))
            return true;
    return false;
}
