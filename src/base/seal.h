/* Authenticated encryption, with AES-256-GCM. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct {
    uint8_t bytes[32];
} TvSealKey;

static inline void tv_seal_key_wipe(TvSealKey *key)
{
    explicit_bzero(key, sizeof *key);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TvSealKey, tv_seal_key_wipe)

/* Writes a new key to a file that only its owner can read. */
bool tv_seal_key_create(const char *path, GError **error);
bool tv_seal_key_load(const char *path, TvSealKey *key, GError **error);

/* Base64 that opens only under the same key and `purpose`. */
char *tv_seal(const TvSealKey *key, const char *purpose, const char *text);

/* NULL unless `sealed` is just what tv_seal gave. */
char *tv_unseal(const TvSealKey *key, const char *purpose, const char *sealed);
