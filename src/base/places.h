/* Where toolvm keeps things. Each path is absolute, and may not exist yet. */
#pragma once

#include "base/scoped.h"

char *tv_place_state(void);
char *tv_place_cache(void);
char *tv_place_config(void);
