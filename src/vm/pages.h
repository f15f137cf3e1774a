/* A file of memory pages: those that differ from some base.
 *
 * It is TV_PAGES_SIGNATURE, then batches. A batch is its size in 32 bits, then one zstd frame of
 * runs. A run is a TvPageRun, then its bytes unless the VM's saved disk has them. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define TV_PAGE_SIZE 4096

#define TV_PAGES_SIGNATURE "tvpages\x01" /* ends in the format's version */
#define TV_PAGES_SIGNATURE_SIZE (sizeof TV_PAGES_SIGNATURE - 1)
#define TV_PAGES_BATCH_MAX ((size_t)1024 * 1024) /* before it is compressed */
#define TV_PAGES_RUN_MAX ((size_t)256 * 1024)

typedef struct {
    int64_t offset;
    int64_t size;
    int64_t on_disk; /* an offset in that file, or -1 */
} TvPageRun;

/* A guest's RAM, as a range of some file. */
typedef struct {
    int fd;
    int64_t start;
    int64_t size;
} TvMemory;

typedef struct TvPageWriter TvPageWriter;

/* What a guest wrote to a file is both in its cache and on `disk`, and is stored once. */
TvPageWriter *tv_pages_begin(int file, int disk, GError **error);

/* Appends the pages of one range of `memory` that differ from the file `base`, or from zero when
 * that is -1. */
bool tv_pages_append(TvPageWriter *writer, const TvMemory *memory, int64_t offset, int64_t size,
                     int base, GError **error);

bool tv_pages_finish(TvPageWriter *writer, GError **error);

void tv_page_writer_free(TvPageWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvPageWriter, tv_page_writer_free)

/* Writes each page to its place in `memory`. */
bool tv_pages_load(int file, int disk, const TvMemory *memory, GError **error);
