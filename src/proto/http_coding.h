/* Undoes a Content-Encoding a piece at a time, so that memory does not depend on the body. */
#pragma once

#include "base/error.h"

#define TV_HTTP_DECODED_PIECE 65536

typedef struct TvHttpDecoder TvHttpDecoder;

/* NULL unless `coding` is gzip, x-gzip, deflate, br or zstd. */
TvHttpDecoder *tv_http_decoder_new(const char *coding);
void tv_http_decoder_free(TvHttpDecoder *decoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvHttpDecoder, tv_http_decoder_free)

/* Takes bytes from the start of `in`, and appends at most one piece to `out`. Call it until it
 * does neither. False for damaged data. */
bool tv_http_decode(TvHttpDecoder *decoder, GString *in, GString *out);

/* Whether the data may end here. */
bool tv_http_decoder_is_whole(const TvHttpDecoder *decoder);
