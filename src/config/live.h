/* Follows edits to config files, and remembers the last good state of each. Thread-safe. */
#pragma once

#include "config/config.h"

typedef struct TvLiveConfigs TvLiveConfigs;

TvLiveConfigs *tv_live_configs_new(void);
void tv_live_configs_free(TvLiveConfigs *configs);

/* The config in force for `path`. While the file is broken that is the last good one, with
 * *warning set; with no good one yet it is an error. */
TvConfig *tv_live_config(TvLiveConfigs *configs, const char *path, char **warning, GError **error);
