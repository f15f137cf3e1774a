/* The secrets of one request: values go in for placeholders, and placeholders come back. */
#pragma once

#include "egress/replacer.h"

typedef struct {
    TvReplacer *outward; /* a mark is the bit of the secret's place among those added */
    TvReplacer *inward;
    size_t count;
    size_t written; /* bytes of header values so far */
} TvSwap;

TvSwap *tv_swap_new(void);
void tv_swap_free(TvSwap *swap);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvSwap, tv_swap_free)

void tv_swap_add(TvSwap *swap, const char *placeholder, const char *value, bool send);

/* A header's value as the server is to get it. */
char *tv_swap_header(TvSwap *swap, const char *value, GError **error);
