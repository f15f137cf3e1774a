/* Reads, writes and lists a sandbox's files. Paths are absolute. */
#pragma once

#include "sandbox/sandbox.h"

#define TV_LISTING_MAX 1000

/* At most `limit` bytes from `offset` on. *size is the whole file's, as the guest states it. */
GString *tv_files_read(TvSandbox *sandbox, const TvRequester *by, const char *path, int64_t offset,
                       int64_t limit, int64_t *size, GError **error);

typedef struct {
    const char *bytes;
    size_t size;
    int mode; /* -1 keeps that of the file it replaces */
} TvContent;

/* Replaces the file whole or not at all, and makes its folders. */
bool tv_files_write(TvSandbox *sandbox, const TvRequester *by, const char *path,
                    const TvContent *content, bool *created, GError **error);

/* {entries: [{name, type, size, mode, target?}], truncated} */
json_t *tv_files_list(TvSandbox *sandbox, const TvRequester *by, const char *path, int64_t depth,
                      GError **error);
