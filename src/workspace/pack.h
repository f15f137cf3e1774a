/* A workspace's entries with their contents, in one file that is never edited.
 *
 * The file holds a line that gives its version, the contents, an index, and the index's offset in 8
 * bytes. The index is a GVariant: the host folder, and each entry's path, mode, time and range. */
#pragma once

#include "workspace/entry.h"

typedef struct {
    char *folder;       /* on the host */
    GPtrArray *entries; /* in the order written; their contents are mapped from the file */
    GHashTable *by_path;
} TvPack;

TvPack *tv_pack_open(const char *path, GError **error);
void tv_pack_free(TvPack *pack);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvPack, tv_pack_free)

typedef struct TvPackWriter TvPackWriter;

/* Writes to a draft in `scratch`, which goes with the writer. */
TvPackWriter *tv_pack_writer_new(const char *scratch, const char *folder, GError **error);
void tv_pack_writer_free(TvPackWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvPackWriter, tv_pack_writer_free)

/* Adds to the content of the entry that is added next. */
bool tv_pack_write(TvPackWriter *writer, const void *bytes, size_t size, GError **error);

/* Adds an entry: with what was written since the last one, and its own content if it has any. */
bool tv_pack_add(TvPackWriter *writer, const TvEntry *entry, GError **error);

/* Ends the pack and opens it. With a `path`, on the disk of the scratch folder, the pack also takes
 * that file's place, durably and in one step. */
TvPack *tv_pack_finish(TvPackWriter *writer, const char *path, GError **error);
