/* A versioned JSON file that lists the read-only files of its folder, with sizes and digests. */
#pragma once

#include "base/digest.h"

/* Lists folder/file in the manifest, and takes away the right to write to it. */
bool tv_manifest_add_file(json_t *manifest, const char *folder, const char *file, GError **error);

bool tv_manifest_save(json_t *manifest, const char *folder, const char *name, int format,
                      GError **error);

/* Reads folder/name. TV_ERROR_DAMAGED unless it has this format and each file has its size. */
json_t *tv_manifest_open(const char *folder, const char *name, int format, GError **error);

/* As opening does, but it also reads each file to compare its digest. */
bool tv_manifest_verify(const char *folder, const char *name, int format, GError **error);

/* TV_ERROR_DAMAGED unless the manifest lists the file. */
bool tv_manifest_file_digest(const json_t *manifest, const char *file, TvDigest *digest,
                             GError **error);
