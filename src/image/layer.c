/* Reads the entries of one layer. */
#include "image/layer.h"

#include "base/late_archive.h"

struct TvLayer {
    struct archive *archive;
    unsigned number, position;
    int64_t *unpacked;
    int64_t counted; /* the part of the unpacked stream that `unpacked` covers */
    GVariant *xattrs;
};

static bool fail_reading(const TvLayer *layer, GError **error)
{
    const char *reason = archive_error_string(layer->archive);
    return tv_fail(error, TV_ERROR_INVALID, "it is no whole tar file: %s",
                   reason ? reason : "it ends early");
}

TvLayer *tv_layer_open(int fd, unsigned number, int64_t *unpacked, GError **error)
{
    g_autoptr(TvLayer) layer = g_new(TvLayer, 1);
    *layer = (TvLayer){.archive = archive_read_new(), .number = number};
    layer->unpacked = unpacked;
    archive_read_support_filter_gzip(layer->archive);
    archive_read_support_filter_zstd(layer->archive);
    archive_read_support_format_tar(layer->archive);
    archive_read_support_format_empty(layer->archive);
    if (archive_read_open_fd(layer->archive, fd, 64 * TV_KIB) != ARCHIVE_OK)
        fail_reading(layer, error);
    else if (archive_filter_count(layer->archive) > 2) /* the file itself counts as one */
        tv_set_error(error, TV_ERROR_INVALID, "it is compressed more than once");
    else
        return g_steal_pointer(&layer);
    return NULL;
}

/* The rest mean nothing in the guest, or would steer its overlay. */
static bool is_kept(const char *xattr)
{
    return g_str_has_prefix(xattr, "user.") || g_str_equal(xattr, "security.capability");
}

static GVariant *read_xattrs(struct archive_entry *header)
{
    if (archive_entry_xattr_reset(header) == 0)
        return NULL;
    /* libarchive writes each under two keywords, and then reads it twice. */
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GVariantBuilder) list = g_variant_builder_new(G_VARIANT_TYPE("a(ayay)"));
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK)
        if (is_kept(name) && g_hash_table_add(seen, (char *)name))
            g_variant_builder_add(list, "(^ay@ay)", name,
                                  g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, value, size, 1));
    return g_variant_ref_sink(g_variant_builder_end(list));
}

/* A file counts at its stated size before a byte of it is unpacked, so a bomb costs nothing. */
static bool count_bytes(TvLayer *layer, int64_t size, GError **error)
{
    const int64_t offset = archive_filter_bytes(layer->archive, 0);
    *layer->unpacked += MAX(offset - layer->counted, 0);
    if (size < 0 || size > TV_LAYERS_BYTES_MAX - *layer->unpacked)
        return tv_fail(error, TV_ERROR_EXHAUSTED, "an image's layers may unpack to %d GiB at most",
                       (int)(TV_LAYERS_BYTES_MAX / TV_GIB));
    *layer->unpacked += size;
    layer->counted = offset + size;
    return true;
}

bool tv_layer_next(TvLayer *layer, TvLayerEntry *entry, GError **error)
{
    *entry = (TvLayerEntry){0};
    g_clear_pointer(&layer->xattrs, g_variant_unref);
    struct archive_entry *header = NULL;
    const int outcome = archive_read_next_header(layer->archive, &header);
    if (outcome == ARCHIVE_EOF)
        return true;
    /* In the C locale a name beyond ASCII draws this warning and keeps its bytes, as it should. */
    const bool unconverted = outcome == ARCHIVE_WARN && archive_errno(layer->archive) == EILSEQ;
    if (outcome != ARCHIVE_OK && !unconverted)
        return fail_reading(layer, error);
    if (!count_bytes(layer, archive_entry_size(header), error))
        return false;

    const uint64_t uid = (uint64_t)archive_entry_uid(header);
    const uint64_t gid = (uint64_t)archive_entry_gid(header);
    if (!archive_entry_pathname(header) || uid >= UINT32_MAX || gid >= UINT32_MAX)
        return tv_fail(error, TV_ERROR_INVALID, "an entry has no name, or an impossible owner");
    layer->xattrs = read_xattrs(header);
    entry->path = archive_entry_pathname(header);
    entry->same_as = archive_entry_hardlink(header);
    entry->inode = (TvInode){
        .mode = archive_entry_mode(header),
        .uid = (uint32_t)uid,
        .gid = (uint32_t)gid,
        .mtime = CLAMP(archive_entry_mtime(header), 0, UINT32_MAX), /* as squashfs stores it */
        .size = archive_entry_filetype(header) == AE_IFREG ? archive_entry_size(header) : 0,
        .device = archive_entry_rdev(header),
        .target = archive_entry_symlink(header),
        .xattrs = layer->xattrs,
        .layer = layer->number,
        .position = layer->position++,
    };
    return true;
}

ssize_t tv_layer_read(TvLayer *layer, void *bytes, size_t size, GError **error)
{
    const ssize_t count = archive_read_data(layer->archive, bytes, size);
    return count >= 0 || fail_reading(layer, error) ? count : -1;
}

void tv_layer_free(TvLayer *layer)
{
    archive_read_free(layer->archive);
    g_clear_pointer(&layer->xattrs, g_variant_unref);
    g_free(layer);
}
