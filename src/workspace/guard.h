/* toolvm's own files, which no workspace carries in or out. */
#pragma once

#include "base/scoped.h"

/* The real paths of the state, the cache and the config, whether or not they exist. */
GStrv tv_guard_places(const char *state, const char *cache, const char *config);

/* Whether `path`, from the real path `folder`, is one of the places or lies in one. */
bool tv_guard_covers(char *const *places, const char *folder, const char *path);
