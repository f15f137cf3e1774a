/* A sandbox's own certificate authority. Only that sandbox's guest trusts it. */
#pragma once

#include "base/error.h"

/* Both are PEM. */
typedef struct {
    char *certificate;
    char *key;
} TvAuthority;

/* A new P-256 key, and a certificate for it that lasts ten years. */
TvAuthority *tv_authority_new(GError **error);

/* Copies one that was stored. */
TvAuthority *tv_authority_of(const char *certificate, const char *key);

/* Wipes the key. */
void tv_authority_free(TvAuthority *authority);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvAuthority, tv_authority_free)
