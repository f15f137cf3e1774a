/* Tells whoever waits what is going on. */
#pragma once

#include "base/scoped.h"

typedef struct {
    void (*report)(const char *message, void *data);
    void *data;
} TvProgress;

/* `progress` may be NULL. */
void tv_progress(const TvProgress *progress, const char *format, ...) G_GNUC_PRINTF(2, 3);
