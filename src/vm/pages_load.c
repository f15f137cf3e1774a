/* Loads a file of memory pages. */
#include "vm/pages.h"

#include "base/file.h"

#include <zstd.h>

typedef struct {
    int disk;
    const TvMemory *memory;
    char packed[ZSTD_COMPRESSBOUND(TV_PAGES_BATCH_MAX)];
    char batch[TV_PAGES_BATCH_MAX];
    char from_disk[TV_PAGES_RUN_MAX];
} Loader;

static bool damaged(GError **error)
{
    return tv_fail(error, TV_ERROR_DAMAGED, "the saved memory is damaged");
}

static bool fits(const TvPageRun *run, const TvMemory *memory)
{
    return run->size > 0 && run->size <= (int64_t)TV_PAGES_RUN_MAX && run->offset >= 0 &&
           run->offset <= memory->size - run->size;
}

static bool load_batch(Loader *loader, size_t size, GError **error)
{
    const TvMemory *memory = loader->memory;
    for (size_t at = 0; at < size;) {
        TvPageRun run = {0};
        if (size - at >= sizeof run)
            memcpy(&run, loader->batch + at, sizeof run);
        if (!fits(&run, memory))
            return damaged(error);
        at += sizeof run;
        const size_t count = (size_t)run.size;
        const char *bytes = run.on_disk < 0 ? loader->batch + at : loader->from_disk;
        at += run.on_disk < 0 ? count : 0;
        if (at > size || (run.on_disk >= 0 &&
                          !tv_file_read_at(loader->disk, loader->from_disk, count, run.on_disk)))
            return damaged(error);
        if (pwrite(memory->fd, bytes, count, memory->start + run.offset) != run.size)
            return tv_fail_errno(error, "cannot load memory");
    }
    return true;
}

bool tv_pages_load(int file, int disk, const TvMemory *memory, GError **error)
{
    struct stat status;
    char signature[TV_PAGES_SIGNATURE_SIZE];
    if (fstat(file, &status) < 0 || !tv_file_read_at(file, signature, sizeof signature, 0) ||
        memcmp(signature, TV_PAGES_SIGNATURE, sizeof signature) != 0)
        return tv_fail(error, TV_ERROR_DAMAGED, "the saved memory is in an unknown format");

    g_autofree Loader *loader = g_new(Loader, 1);
    loader->disk = disk;
    loader->memory = memory;
    uint32_t packed = 0;
    for (off_t at = sizeof signature; at < status.st_size; at += (off_t)(sizeof packed + packed)) {
        if (!tv_file_read_at(file, &packed, sizeof packed, at) || packed > sizeof loader->packed ||
            !tv_file_read_at(file, loader->packed, packed, at + (off_t)sizeof packed))
            return damaged(error);
        const size_t size =
            ZSTD_decompress(loader->batch, sizeof loader->batch, loader->packed, packed);
        if (ZSTD_isError(size))
            return damaged(error);
        if (!load_batch(loader, size, error))
            return false;
    }
    return true;
}
