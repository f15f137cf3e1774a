/* Takes secrets out of the WebSocket messages that a server sends. */
#pragma once

#include "egress/replacer.h"

typedef struct TvFrameFilter TvFrameFilter;

/* `replacer` must outlive it. */
TvFrameFilter *tv_frame_filter_new(TvReplacer *replacer);
void tv_frame_filter_free(TvFrameFilter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvFrameFilter, tv_frame_filter_free)

/* Takes what it can from `in`, and appends frames to `out`. False for a frame that it cannot look
 * into, such as a compressed one. */
bool tv_frame_filter_run(TvFrameFilter *filter, GString *in, GString *out);
