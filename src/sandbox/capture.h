/* Keeps the start and the end of output of any length. */
#pragma once

#include "base/scoped.h"

#include <stdint.h>

#define TV_CAPTURE_MAX ((size_t)32 * 1024)

/* Starts zeroed: g_auto(TvCapture) capture = {0}. */
typedef struct {
    GString *kept;
    int64_t dropped;
} TvCapture;

void tv_capture_add(TvCapture *capture, const char *bytes, size_t size);

/* A JSON string, cut only between characters, that marks its gap. Adds the gap's size to
 * *omitted. */
json_t *tv_capture_text(const TvCapture *capture, int64_t *omitted);

void tv_capture_clear(TvCapture *capture);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TvCapture, tv_capture_clear)

/* The greatest length up to `size` that does not end inside a UTF-8 character. */
size_t tv_whole_characters(const char *bytes, size_t size);
