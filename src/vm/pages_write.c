/* Writes a file of memory pages. */
#include "vm/pages.h"

#include "base/file.h"
#include "wire/tree.h"

#include <sys/mman.h>
#include <zstd.h>

#define COMPRESSION_LEVEL (-1)

/* Bounds the index at about 20 MiB, for the last 4 GiB that were added to the disk. */
#define INDEXED_BYTES_MAX (INT64_C(4) << 30)

struct TvPageWriter {
    int file;
    const char *disk; /* mapped */
    size_t disk_size;
    uint64_t seed;      /* so that a guest cannot choose pages that collide */
    GHashTable *blocks; /* from a sum to the place in `disk` */
    ZSTD_CCtx *compressor;
    GByteArray *batch;
    TvPageRun run; /* being gathered; its bytes follow the room for it, at run_at in the batch */
    size_t run_at;
    char now[TV_PAGES_RUN_MAX];
    char before[TV_PAGES_RUN_MAX];
};

void tv_page_writer_free(TvPageWriter *writer)
{
    if (writer->disk != MAP_FAILED)
        munmap((void *)writer->disk, writer->disk_size);
    g_hash_table_unref(writer->blocks);
    ZSTD_freeCCtx(writer->compressor);
    g_byte_array_unref(writer->batch);
    g_free(writer);
}

static void *sum_of(const TvPageWriter *writer, const char *page)
{
    return GSIZE_TO_POINTER(tv_tree_sum(writer->seed, page, TV_PAGE_SIZE));
}

static void index_disk(TvPageWriter *writer, int disk)
{
    off_t start = MAX((off_t)writer->disk_size - INDEXED_BYTES_MAX, 0) & -TV_PAGE_SIZE;
    for (off_t end = 0; tv_file_next_data(disk, &start, &end); start = end)
        for (off_t at = start; at + TV_PAGE_SIZE <= end; at += TV_PAGE_SIZE)
            g_hash_table_insert(writer->blocks, sum_of(writer, writer->disk + at),
                                (void *)(writer->disk + at));
}

TvPageWriter *tv_pages_begin(int file, int disk, GError **error)
{
    g_autoptr(TvPageWriter) writer = g_new0(TvPageWriter, 1);
    writer->file = file;
    writer->disk_size = (size_t)lseek(disk, 0, SEEK_END);
    writer->seed = g_random_int();
    writer->blocks = g_hash_table_new(NULL, NULL);
    writer->compressor = ZSTD_createCCtx();
    writer->batch = g_byte_array_sized_new(TV_PAGES_BATCH_MAX);
    writer->disk = mmap(NULL, writer->disk_size, PROT_READ, MAP_SHARED, disk, 0);
    if (writer->disk == MAP_FAILED || !writer->compressor ||
        !tv_file_write(file, TV_PAGES_SIGNATURE, TV_PAGES_SIGNATURE_SIZE)) {
        tv_set_errno(error, "cannot save memory");
        return NULL;
    }
    index_disk(writer, disk);
    return g_steal_pointer(&writer);
}

static bool write_batch(TvPageWriter *writer)
{
    const size_t room = ZSTD_compressBound(writer->batch->len);
    g_autofree char *packed = g_malloc(room);
    const size_t size = ZSTD_compressCCtx(writer->compressor, packed, room, writer->batch->data,
                                          writer->batch->len, COMPRESSION_LEVEL);
    g_byte_array_set_size(writer->batch, 0);
    writer->run.size = 0;
    errno = ENOMEM;
    return !ZSTD_isError(size) &&
           tv_file_write(writer->file, &(uint32_t){(uint32_t)size}, sizeof(uint32_t)) &&
           tv_file_write(writer->file, packed, size);
}

static int64_t find_on_disk(const TvPageWriter *writer, const char *page)
{
    const char *block = g_hash_table_lookup(writer->blocks, sum_of(writer, page));
    return block && memcmp(block, page, TV_PAGE_SIZE) == 0 ? block - writer->disk : -1;
}

static bool continues(const TvPageRun *run, int64_t offset, int64_t on_disk)
{
    return run->size > 0 && run->size < (int64_t)TV_PAGES_RUN_MAX &&
           offset == run->offset + run->size &&
           on_disk == (run->on_disk < 0 ? -1 : run->on_disk + run->size);
}

static bool add_page(TvPageWriter *writer, int64_t offset, const char *page)
{
    GByteArray *batch = writer->batch;
    TvPageRun *run = &writer->run;
    if (batch->len + sizeof *run + TV_PAGE_SIZE > TV_PAGES_BATCH_MAX && !write_batch(writer))
        return false;
    const int64_t on_disk = find_on_disk(writer, page);
    if (!continues(run, offset, on_disk)) {
        *run = (TvPageRun){offset, 0, on_disk};
        writer->run_at = batch->len;
        g_byte_array_set_size(batch, batch->len + sizeof *run);
    }
    run->size += TV_PAGE_SIZE;
    memcpy(batch->data + writer->run_at, run, sizeof *run);
    if (on_disk < 0)
        g_byte_array_append(batch, (const guint8 *)page, TV_PAGE_SIZE);
    return true;
}

static bool add_differing(TvPageWriter *writer, int64_t offset, size_t size)
{
    for (size_t at = 0; at < size; at += TV_PAGE_SIZE)
        if (memcmp(writer->now + at, writer->before + at, TV_PAGE_SIZE) != 0 &&
            !add_page(writer, offset + (int64_t)at, writer->now + at))
            return false;
    return true;
}

bool tv_pages_append(TvPageWriter *writer, const TvMemory *memory, int64_t offset, int64_t size,
                     int base, GError **error)
{
    for (const int64_t end = offset + size; offset < end; offset += (int64_t)TV_PAGES_RUN_MAX) {
        const size_t count = MIN((size_t)(end - offset), TV_PAGES_RUN_MAX);
        if (base < 0)
            memset(writer->before, 0, count);
        if (!tv_file_read_at(memory->fd, writer->now, count, memory->start + offset) ||
            (base >= 0 && !tv_file_read_at(base, writer->before, count, offset)) ||
            !add_differing(writer, offset, count))
            return tv_fail_errno(error, "cannot save memory");
    }
    return true;
}

bool tv_pages_finish(TvPageWriter *writer, GError **error)
{
    return write_batch(writer) || tv_fail_errno(error, "cannot save memory");
}
