/* Reads npm's and pip's settings files, which GKeyFile refuses. */
#pragma once

#include "base/scoped.h"

typedef enum {
    TV_INI_NPM, /* key=value, with quotes and comments at the end of a line */
    TV_INI_PIP, /* key=value or key: value, which indented lines continue; "_" in a key is "-" */
} TvIniDialect;

/* Sets "key", or "section.key", in `settings` for each of the file's. A file that cannot be read
 * has none. */
void tv_ini_read(const char *path, TvIniDialect dialect, json_t *settings);
