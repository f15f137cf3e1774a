/* A file of memory pages: a signature that ends in the format's version, then runs, each a head
 * and its bytes. */
#include "vm/pages.h"

#include "base/file.h"

#define SIGNATURE "tvpages\x01"
#define SIGNATURE_SIZE (sizeof SIGNATURE - 1)
#define RUN_MAX ((size_t)256 * 1024)

typedef struct {
    uint64_t offset;
    uint64_t size;
} Run;

bool tv_pages_begin(int file, GError **error)
{
    return tv_file_write(file, SIGNATURE, SIGNATURE_SIZE) ||
           tv_fail_errno(error, "cannot save memory");
}

static bool append_differing(int file, int64_t offset, const char *now, const char *before,
                             size_t size)
{
    for (size_t start = 0, end = 0; start < size; start = end + TV_PAGE_SIZE) {
        for (end = start; end < size && memcmp(now + end, before + end, TV_PAGE_SIZE) != 0;)
            end += TV_PAGE_SIZE;
        const Run run = {(uint64_t)offset + start, end - start};
        if (run.size > 0 &&
            !(tv_file_write(file, &run, sizeof run) && tv_file_write(file, now + start, run.size)))
            return false;
    }
    return true;
}

bool tv_pages_append(int file, const TvMemory *memory, int64_t offset, int64_t size, int base,
                     GError **error)
{
    const size_t step = MIN((size_t)size, RUN_MAX);
    g_autofree char *now = g_malloc(step);
    g_autofree char *before = g_malloc0(step);
    for (const int64_t end = offset + size; offset < end; offset += (int64_t)step) {
        const size_t count = MIN((size_t)(end - offset), step);
        if (!tv_file_read_at(memory->fd, now, count, memory->start + offset) ||
            (base >= 0 && !tv_file_read_at(base, before, count, offset)) ||
            !append_differing(file, offset, now, before, count))
            return tv_fail_errno(error, "cannot save memory");
    }
    return true;
}

bool tv_pages_load(int file, const TvMemory *memory, GError **error)
{
    struct stat status;
    g_autofree char *bytes = g_malloc(RUN_MAX);
    if (fstat(file, &status) < 0 || !tv_file_read_at(file, bytes, SIGNATURE_SIZE, 0) ||
        memcmp(bytes, SIGNATURE, SIGNATURE_SIZE) != 0)
        return tv_fail(error, TV_ERROR_DAMAGED, "the saved memory is in an unknown format");

    Run run = {0};
    for (off_t at = SIGNATURE_SIZE; at < status.st_size; at += (off_t)(sizeof run + run.size)) {
        if (!tv_file_read_at(file, &run, sizeof run, at) || run.size > RUN_MAX ||
            run.offset > (uint64_t)memory->size || run.size > (uint64_t)memory->size - run.offset ||
            !tv_file_read_at(file, bytes, run.size, at + (off_t)sizeof run))
            return tv_fail(error, TV_ERROR_DAMAGED, "the saved memory is damaged");
        if (pwrite(memory->fd, bytes, run.size, memory->start + (off_t)run.offset) !=
            (ssize_t)run.size)
            return tv_fail_errno(error, "cannot load memory");
    }
    return true;
}
