/* A file of memory pages: those that differ from some base, in runs. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define TV_PAGE_SIZE 4096

/* A guest's RAM, as a range of some file. */
typedef struct {
    int fd;
    int64_t start;
    int64_t size;
} TvMemory;

bool tv_pages_begin(int file, GError **error);

/* Appends the pages of one range of `memory` that differ from the file `base`, or from zero when
 * that is -1. */
bool tv_pages_append(int file, const TvMemory *memory, int64_t offset, int64_t size, int base,
                     GError **error);

/* Writes each page to its place in `memory`. */
bool tv_pages_load(int file, const TvMemory *memory, GError **error);
