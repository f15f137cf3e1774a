/* A workspace's entries with their contents, in one file that is never edited. */
#include "workspace/pack.h"

#include "base/file.h"

#include <fcntl.h>

#define HEADER "toolvm workspace 1\n"
#define HEADER_SIZE (sizeof HEADER - 1)
#define INDEX_TYPE "(aya(ayuxxtt))"

struct TvPackWriter {
    TvDraft *draft;
    char *path;
    char *folder;
    int fd;
    uint64_t entry_start;
    uint64_t size;
    GVariantBuilder *entries;
};

static bool read_index(TvPack *pack, GBytes *file)
{
    size_t size = 0;
    uint64_t start = 0;
    const char *bytes = g_bytes_get_data(file, &size);
    if (size < HEADER_SIZE + sizeof start || memcmp(bytes, HEADER, HEADER_SIZE) != 0)
        return false;
    size -= sizeof start;
    memcpy(&start, bytes + size, sizeof start);
    if (start > size)
        return false;

    g_autoptr(GBytes) stored = g_bytes_new(bytes + start, size - start);
    g_autoptr(GVariant) index = g_variant_new_from_bytes(G_VARIANT_TYPE(INDEX_TYPE), stored, false);
    if (!g_variant_is_normal_form(index))
        return false;
    g_autoptr(GVariantIter) entries = NULL;
    g_variant_get(index, "(^aya(ayuxxtt))", &pack->folder, &entries);
    TvEntry entry = {0};
    uint64_t offset = 0;
    uint64_t length = 0;
    while (g_variant_iter_next(entries, "(^&ayuxxtt)", &entry.path, &entry.mode,
                               &entry.modified.tv_sec, &entry.modified.tv_nsec, &offset, &length)) {
        if (offset > start || length > start - offset)
            return false;
        tv_entries_add(pack->entries, &entry)->content =
            g_bytes_new_from_bytes(file, offset, length);
    }
    return *pack->folder == '/';
}

TvPack *tv_pack_open(const char *path, GError **error)
{
    g_autoptr(GMappedFile) mapped = g_mapped_file_new(path, false, error);
    if (!mapped)
        return NULL;
    g_autoptr(GBytes) file = g_mapped_file_get_bytes(mapped);
    g_autoptr(TvPack) pack = g_new0(TvPack, 1);
    pack->entries = tv_entries_new();
    if (!read_index(pack, file)) {
        tv_set_error(error, TV_ERROR_DAMAGED,
                     "%s is damaged, or from another version of toolvm; take the work out of the "
                     "sandbox with `toolvm cp`",
                     path);
        return NULL;
    }
    pack->by_path = tv_entries_index(pack->entries);
    return g_steal_pointer(&pack);
}

void tv_pack_free(TvPack *pack)
{
    g_clear_pointer(&pack->by_path, g_hash_table_unref);
    g_ptr_array_unref(pack->entries);
    g_free(pack->folder);
    g_free(pack);
}

static bool append(TvPackWriter *writer, const void *bytes, size_t size, GError **error)
{
    writer->size += size;
    return tv_file_write(writer->fd, bytes, size) ||
           tv_fail_errno(error, "cannot write %s", writer->path);
}

TvPackWriter *tv_pack_writer_new(const char *scratch, const char *folder, GError **error)
{
    TvDraft *draft = tv_draft_new(scratch, error);
    if (!draft)
        return NULL;
    g_autoptr(TvPackWriter) writer = g_new(TvPackWriter, 1);
    *writer = (TvPackWriter){
        .draft = draft,
        .path = g_build_filename(draft, "pack", NULL),
        .folder = g_strdup(folder),
        .entry_start = HEADER_SIZE,
        .entries = g_variant_builder_new(G_VARIANT_TYPE("a(ayuxxtt)")),
    };
    writer->fd = tv_file_open(writer->path, O_WRONLY | O_CREAT | O_EXCL, error);
    return writer->fd >= 0 && append(writer, HEADER, HEADER_SIZE, error) ? g_steal_pointer(&writer)
                                                                         : NULL;
}

void tv_pack_writer_free(TvPackWriter *writer)
{
    tv_close(&writer->fd);
    tv_draft_discard(writer->draft);
    g_variant_builder_unref(writer->entries);
    g_free(writer->path);
    g_free(writer->folder);
    g_free(writer);
}

bool tv_pack_write(TvPackWriter *writer, const void *bytes, size_t size, GError **error)
{
    if (writer->size + size > TV_WORKSPACE_BYTES_MAX)
        return tv_fail(error, TV_ERROR_EXHAUSTED,
                       "the workspace holds more than %d GiB; add its large files to .gitignore",
                       (int)(TV_WORKSPACE_BYTES_MAX >> 30));
    return append(writer, bytes, size, error);
}

bool tv_pack_add(TvPackWriter *writer, const TvEntry *entry, GError **error)
{
    if (entry->content && !tv_pack_write(writer, g_bytes_get_data(entry->content, NULL),
                                         g_bytes_get_size(entry->content), error))
        return false;
    g_variant_builder_add(writer->entries, "(^ayuxxtt)", entry->path, entry->mode,
                          entry->modified.tv_sec, entry->modified.tv_nsec, writer->entry_start,
                          writer->size - writer->entry_start);
    writer->entry_start = writer->size;
    return true;
}

TvPack *tv_pack_finish(TvPackWriter *writer, const char *path, GError **error)
{
    const uint64_t start = writer->size;
    g_autoptr(GVariant) index = g_variant_new("(^aya(ayuxxtt))", writer->folder, writer->entries);
    if (!append(writer, g_variant_get_data(index), g_variant_get_size(index), error) ||
        !append(writer, &start, sizeof start, error) ||
        (path && !tv_folder_publish(writer->path, path, error)))
        return NULL;
    return tv_pack_open(path ? path : writer->path, error);
}
