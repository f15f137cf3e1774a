/* Passes a server's response to the guest, with the secrets taken out. */
#pragma once

#include "egress/rewrite.h"
#include "proto/http_coding.h"
#include "proto/http_reader.h"

typedef struct {
    const TvHttpHead *request;
    TvSwap *swap;
    TvHttpReader *reader;
    int status; /* 0 until the final head has gone to the guest */
    TvResponseForm form;
    bool complete;
    int64_t bytes;

    /* The body's way: as it came, decoded, and searched. */
    TvHttpDecoder *decoder;
    GString *raw, *decoded, *searched;
} TvResponse;

/* Both must outlive it. */
TvResponse *tv_response_new(const TvHttpHead *request, TvSwap *swap);
void tv_response_free(TvResponse *response);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvResponse, tv_response_free)

/* Does a bounded amount of work, and is true if there was any. It may set the session's problem,
 * in which it quotes nothing that the server sent. */
bool tv_response_pass(TvResponse *response, TvSession *session);
