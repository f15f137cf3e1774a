/* Reads the entries of one layer. The bytes are hostile, so this runs only in a jail. */
#pragma once

#include "image/rootfs.h"

#define TV_LAYERS_MAX 256
#define TV_LAYERS_BYTES_MAX (32 * TV_GIB) /* unpacked, all of an image's layers together */

typedef struct TvLayer TvLayer;

/* Valid until the next entry is read. */
typedef struct {
    const char *path; /* NULL at the end */
    const char *same_as;
    TvInode inode;
} TvLayerEntry;

/* A tar file, plain or compressed with gzip or zstd. `unpacked` counts the bytes that this layer
 * and those before it unpack to. The descriptor stays the caller's. */
TvLayer *tv_layer_open(int fd, unsigned number, int64_t *unpacked, GError **error);

bool tv_layer_next(TvLayer *layer, TvLayerEntry *entry, GError **error);

/* The entry's content, as read(2) would give it. */
ssize_t tv_layer_read(TvLayer *layer, void *bytes, size_t size, GError **error);

void tv_layer_free(TvLayer *layer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvLayer, tv_layer_free)
