/* Presets: the rules that installing packages needs. */
#pragma once

#include "config/mirrors.h"
#include "config/rule.h"

/* NULL-ended, each with its "@". */
extern const char *const tv_preset_names[];

/* An array of TvRule. `mirrors` may be NULL. */
GPtrArray *tv_preset_expand(const char *name, const TvMirrors *mirrors);

/* Adds to `env` the variables that point a guest's tools at what the preset allows. */
void tv_preset_add_variables(const char *name, const TvMirrors *mirrors, json_t *env);
