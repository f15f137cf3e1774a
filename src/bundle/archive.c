/* Writes and reads a bundle's tar. A name in the tar is only compared with the one that is due, and
 * is never used as a path. */
#include "bundle/archive.h"

#include "base/file.h"
#include "base/json.h"
#include "base/late_archive.h"
#include "servers/signature.h"

#include <fcntl.h>

#define BLOCK_BYTES ((size_t)1 << 20)
#define READ_ONLY 0444

typedef struct archive Archive;
typedef struct archive_entry ArchiveEntry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ArchiveEntry, archive_entry_free)

static bool fail_writing(Archive *archive, GError **error)
{
    return tv_fail(error, TV_ERROR_HOST, "cannot write the bundle: %s",
                   g_strerror(archive_errno(archive)));
}

static bool put_header(Archive *archive, const char *name, int64_t size, GError **error)
{
    g_autoptr(ArchiveEntry) entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, size);
    return archive_write_header(archive, entry) == ARCHIVE_OK || fail_writing(archive, error);
}

static bool put_bytes(Archive *archive, const char *bytes, size_t size, GError **error)
{
    return archive_write_data(archive, bytes, size) == (la_ssize_t)size ||
           fail_writing(archive, error);
}

static bool put_text(Archive *archive, const char *name, const char *text, GError **error)
{
    return put_header(archive, name, (int64_t)strlen(text), error) &&
           put_bytes(archive, text, strlen(text), error);
}

static bool put_file(Archive *archive, const char *name, const char *path, int64_t size,
                     GError **error)
{
    g_autofd int fd = tv_file_open(path, O_RDONLY, error);
    if (fd < 0 || !put_header(archive, name, size, error))
        return false;
    g_autofree char *block = g_malloc(BLOCK_BYTES);
    for (int64_t done = 0; done < size; done += BLOCK_BYTES) {
        const size_t count = MIN(BLOCK_BYTES, (size_t)(size - done));
        if (!tv_file_read_at(fd, block, count, done))
            return tv_fail_errno(error, "cannot read %s", path);
        if (!put_bytes(archive, block, count, error))
            return false;
    }
    return true;
}

bool tv_bundle_write(int fd, const char *index_text, const char *signature,
                     const GPtrArray *folders, const TvProgress *progress, GError **error)
{
    g_autoptr(json_t) index = tv_index_parse(index_text, strlen(index_text), error);
    g_autoptr(Archive) archive = archive_write_new();
    archive_write_set_format_gnutar(archive);
    archive_write_set_bytes_per_block(archive, BLOCK_BYTES);
    archive_write_set_bytes_in_last_block(archive, 1);
    if (!index ||
        (archive_write_open_fd(archive, fd) != ARCHIVE_OK && !fail_writing(archive, error)) ||
        !put_text(archive, TV_BUNDLE_INDEX, index_text, error) ||
        (signature && !put_text(archive, TV_BUNDLE_SIGNATURE, signature, error)))
        return false;
    for (guint i = 0; i < folders->len; i++) {
        const json_t *part = json_array_get(json_object_get(index, "parts"), i);
        tv_progress(progress, "Writing the %s %s", tv_json_text(part, "kind"),
                    tv_json_text(part, "name"));
        const char *file = NULL;
        const json_t *entry = NULL;
        json_object_foreach (json_object_get(part, "files"), file, entry) {
            g_autofree char *name = tv_part_path("", i, file);
            g_autofree char *path = g_build_filename(folders->pdata[i], file, NULL);
            if (!put_file(archive, name, path, tv_json_integer(entry, "size", 0), error))
                return false;
        }
    }
    return archive_write_close(archive) == ARCHIVE_OK || fail_writing(archive, error);
}

static bool fail_reading(GError **error, const char *name)
{
    return tv_fail(error, TV_ERROR_DAMAGED,
                   "it is cut short or changed at %s; copy it, or export it, again", name);
}

/* After an entry that cannot be read, the one that is due is missing. */
static void advance(TvBundleReader *reader)
{
    if (archive_read_next_header(reader->archive, &reader->next) != ARCHIVE_OK)
        reader->next = NULL;
}

static bool is_next(const TvBundleReader *reader, const char *name)
{
    return reader->next && archive_entry_filetype(reader->next) == AE_IFREG &&
           g_strcmp0(archive_entry_pathname(reader->next), name) == 0;
}

/* Its bytes are followed by a NUL. */
static GBytes *take_text(TvBundleReader *reader, const char *name, int64_t limit, GError **error)
{
    const int64_t size = archive_entry_size(reader->next);
    g_autofree char *text = size >= 0 && size <= limit ? g_malloc0((size_t)size + 1) : NULL;
    if (!text || archive_read_data(reader->archive, text, (size_t)size) != size) {
        fail_reading(error, name);
        return NULL;
    }
    advance(reader);
    return g_bytes_new_take(g_steal_pointer(&text), (size_t)size);
}

TvBundleReader *tv_bundle_open(int fd, GError **error)
{
    g_autoptr(TvBundleReader) reader = g_new0(TvBundleReader, 1);
    reader->archive = archive_read_new();
    archive_read_support_format_tar(reader->archive);
    if (archive_read_open_fd(reader->archive, fd, BLOCK_BYTES) == ARCHIVE_OK)
        advance(reader);
    if (!is_next(reader, TV_BUNDLE_INDEX)) {
        tv_set_error(error, TV_ERROR_INVALID,
                     "it is not a bundle, as `toolvm bundle export` writes one; if it was "
                     "compressed since, undo that");
        return NULL;
    }
    if (!(reader->text = take_text(reader, TV_BUNDLE_INDEX, TV_BUNDLE_INDEX_BYTES_MAX, error)))
        return NULL;
    size_t size = 0;
    const char *text = g_bytes_get_data(reader->text, &size);
    reader->digest = tv_digest_bytes(text, size);
    if (!(reader->index = tv_index_parse(text, size, error)))
        return NULL;
    if (is_next(reader, TV_BUNDLE_SIGNATURE)) {
        g_autoptr(GBytes) signature =
            take_text(reader, TV_BUNDLE_SIGNATURE, TV_SIGNATURE_BYTES_MAX, error);
        if (!signature)
            return NULL;
        reader->signature = g_strdup(g_bytes_get_data(signature, NULL));
    }
    return g_steal_pointer(&reader);
}

static bool take_file(TvBundleReader *reader, const char *name, const json_t *entry,
                      const char *path, GError **error)
{
    const int64_t size = tv_json_integer(entry, "size", 0);
    if (!is_next(reader, name) || archive_entry_size(reader->next) != size)
        return fail_reading(error, name);
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofd int fd =
        tv_folder_make(parent, error) ? tv_file_open(path, O_RDWR | O_CREAT | O_EXCL, error) : -1;
    if (fd < 0)
        return false;
    g_autofree char *block = g_malloc(BLOCK_BYTES);
    for (int64_t left = size; left > 0;) {
        const la_ssize_t count =
            archive_read_data(reader->archive, block, MIN(BLOCK_BYTES, (size_t)left));
        if (count <= 0)
            return fail_reading(error, name);
        if (!tv_file_write(fd, block, (size_t)count))
            return tv_fail_errno(error, "cannot write %s", path);
        left -= count;
    }
    advance(reader);
    TvDigest digest;
    return tv_digest_file(fd, &digest, error) &&
           (g_str_equal(digest.hex, tv_json_text(entry, "sha256")) || fail_reading(error, name)) &&
           (fchmod(fd, READ_ONLY) == 0 || tv_fail_errno(error, "cannot protect %s", path));
}

bool tv_bundle_unpack(TvBundleReader *reader, const char *folder, const TvProgress *progress,
                      GError **error)
{
    const json_t *parts = json_object_get(reader->index, "parts");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        tv_progress(progress, "Checking the %s %s", tv_json_text(part, "kind"),
                    tv_json_text(part, "name"));
        const char *file = NULL;
        const json_t *entry = NULL;
        json_object_foreach (json_object_get(part, "files"), file, entry) {
            g_autofree char *name = tv_part_path("", i, file);
            g_autofree char *path = tv_part_path(folder, i, file);
            if (!take_file(reader, name, entry, path, error))
                return false;
        }
        g_autofree char *own = tv_part_path(folder, i, NULL);
        if (!tv_part_check(part, own, error))
            return false;
    }
    if (reader->next)
        return tv_fail(error, TV_ERROR_DAMAGED, "it holds more than its index lists");
    g_autofree char *path = g_build_filename(folder, TV_BUNDLE_INDEX, NULL);
    return tv_file_replace(path, g_bytes_get_data(reader->text, NULL),
                           g_bytes_get_size(reader->text), error);
}

void tv_bundle_close(TvBundleReader *reader)
{
    g_bytes_unref(reader->text);
    json_decref(reader->index);
    g_free(reader->signature);
    archive_free(reader->archive);
    g_free(reader);
}
