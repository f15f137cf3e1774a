/* Reads one HTTP/1.1 message, and refuses whatever two parsers could read in two ways. */
#pragma once

#include "proto/http.h"

#define TV_HTTP_REQUEST_HEAD_MAX 32768
#define TV_HTTP_RESPONSE_HEAD_MAX 65536
#define TV_HTTP_HEADERS_MAX 256

/* An error's code is the status that a server would answer with. Its text quotes no input. */
#define TV_HTTP_ERROR (tv_http_error_quark())
GQuark tv_http_error_quark(void);

typedef struct TvHttpReader TvHttpReader;

TvHttpReader *tv_http_request_reader(void);

/* `method` is the request's, on which it depends whether a body follows. */
TvHttpReader *tv_http_response_reader(const char *method);

void tv_http_reader_free(TvHttpReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvHttpReader, tv_http_reader_free)

/* Takes bytes from the start of `in`, up to the end of the head. */
bool tv_http_read_head(TvHttpReader *reader, GString *in, GError **error);

/* NULL until all of it has been read. */
const TvHttpHead *tv_http_head(const TvHttpReader *reader);

/* Takes bytes up to the end of the message, and appends its content to `body`. Trailers and chunk
 * extensions are dropped. */
bool tv_http_read_body(TvHttpReader *reader, GString *in, GString *body, GError **error);

/* Says that the peer has closed, which completes a body that has no other end. */
void tv_http_read_close(TvHttpReader *reader);

bool tv_http_has_begun(const TvHttpReader *reader);
bool tv_http_is_complete(const TvHttpReader *reader);
