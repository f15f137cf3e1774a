/* SHA-256 digests, written as 64 lower-case hex digits. */
#pragma once

#include "base/error.h"

#define TV_DIGEST_LENGTH 64

typedef struct {
    char hex[TV_DIGEST_LENGTH + 1];
} TvDigest;

TvDigest tv_digest_bytes(const void *bytes, size_t size);

/* The digest of the value's canonical form (RFC 8785). */
TvDigest tv_digest_json(const json_t *value);

/* The same as `sha256sum` gives. It leaves the descriptor's offset alone. */
bool tv_digest_file(int fd, TvDigest *digest, GError **error);
bool tv_digest_path(const char *path, TvDigest *digest, GError **error);

/* False unless `text`, which may be NULL, is a digest and so safe as a file name. */
bool tv_digest_parse(const char *text, TvDigest *digest);
