/* toolvm's own files, which no workspace carries in or out. */
#include "workspace/guard.h"

#include "base/route.h"
#include "workspace/entry.h"

GStrv tv_guard_places(const char *state, const char *cache, const char *config)
{
    g_autofree char *usual = g_build_filename(g_get_user_config_dir(), "toolvm", NULL);
    g_autofree char *usual_config = g_build_filename(usual, "config.yaml", NULL);
    const char *const named[] = {state, cache, config, usual, usual_config};
    g_autoptr(GStrvBuilder) places = g_strv_builder_new();
    for (size_t i = 0; i < G_N_ELEMENTS(named); i++) {
        g_autoptr(TvRoute) route = tv_route_trace(named[i]);
        for (guint k = 0; k < route->links->len; k++)
            g_strv_builder_add(places, route->links->pdata[k]);
        if (route->end)
            g_strv_builder_add(places, route->end);
    }
    return g_strv_builder_end(places);
}

bool tv_guard_covers(char *const *places, const char *folder, const char *path)
{
    g_autofree char *whole = tv_path_join(folder, path);
    for (char *const *place = places; *place; place++)
        if (tv_path_within(whole, *place))
            return true;
    return false;
}

bool tv_guard_lies_below(char *const *places, const char *folder, const char *path)
{
    g_autofree char *whole = tv_path_join(folder, path);
    for (char *const *place = places; *place; place++)
        if (tv_path_within(*place, whole))
            return true;
    return false;
}
