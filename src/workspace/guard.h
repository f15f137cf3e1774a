/* toolvm's own files, which no workspace carries in or out. */
#pragma once

#include "base/scoped.h"

/* Where these absolute paths lead, whether or not that exists, and each link on the way. */
GStrv tv_guard_places(const char *state, const char *cache, const char *config);

/* Whether `path`, from the real path `folder`, is one of the places or lies in one. */
bool tv_guard_covers(char *const *places, const char *folder, const char *path);

/* Whether a place lies at or under `path`, so that a link there would move it. */
bool tv_guard_lies_below(char *const *places, const char *folder, const char *path);
