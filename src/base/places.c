/* Where toolvm keeps things. */
#include "base/places.h"

static char *place(const char *variable, const char *xdg_folder, const char *name)
{
    const char *chosen = g_getenv(variable);
    return chosen && *chosen ? g_canonicalize_filename(chosen, NULL)
                             : g_build_filename(xdg_folder, name, NULL);
}

char *tv_place_state(void)
{
    return place("TOOLVM_HOME", g_get_user_state_dir(), "toolvm");
}

char *tv_place_cache(void)
{
    return place("TOOLVM_CACHE", g_get_user_cache_dir(), "toolvm");
}

char *tv_place_config(void)
{
    return place("TOOLVM_CONFIG", g_get_user_config_dir(), "toolvm/config.yaml");
}
