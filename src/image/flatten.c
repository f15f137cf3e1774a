/* Makes one squashfs of an image's layers. A first pass over them builds the model of the tree. A
 * second feeds tar2sqfs the files that are left in it, so nothing is ever unpacked to a disk. */
#include "image/flatten.h"

#include "base/file.h"
#include "base/late_archive.h"
#include "base/program.h"
#include "image/layer.h"

#include <fcntl.h>
#include <sys/wait.h>

/* A file, or one end of a pipe to a program, whose stderr is ours. */
typedef struct {
    int fd;
    GPid pid;
    const char *program;
} Pipe;

typedef struct {
    const char *base;
    const char *const *layers;
    TvRootfs *rootfs;
    struct archive *tar;
    GHashTable *paths; /* the first path of each inode */
    GHashTable *files; /* the inodes that have content, by its place */
} Job;

typedef bool EntryHandler(Job *job, TvLayer *layer, const TvLayerEntry *entry, GError **error);

typedef struct archive Archive;
typedef struct archive_entry ArchiveEntry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_write_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ArchiveEntry, archive_entry_free)

static bool pipe_open(Pipe *end, const char **argv, bool writing, GError **error)
{
    end->program = argv[0];
    g_autofree char *path = tv_program_find(argv[0], error);
    argv[0] = path;
    /* In the jail, files are named by their descriptors, and there is no /dev/null. */
    const GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_LEAVE_DESCRIPTORS_OPEN |
                              G_SPAWN_CLOEXEC_PIPES | (writing ? 0 : G_SPAWN_CHILD_INHERITS_STDIN);
    return path && g_spawn_async_with_pipes(NULL, (char **)argv, NULL, flags, NULL, NULL, &end->pid,
                                            writing ? &end->fd : NULL, writing ? NULL : &end->fd,
                                            NULL, error);
}

static bool pipe_close(Pipe *end, GError **error)
{
    tv_close(&end->fd);
    int status = 0;
    if (end->pid && waitpid(end->pid, &status, 0) < 0)
        status = -1;
    end->pid = 0;
    return status == 0 || tv_fail(error, TV_ERROR_HOST, "%s failed", end->program);
}

static void pipe_abandon(Pipe *end)
{
    if (end->pid)
        kill(end->pid, SIGKILL);
    pipe_close(end, NULL);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pipe, pipe_abandon)

/* The base, if any, is layer 1. */
static bool open_layer(const Job *job, unsigned number, Pipe *source, GError **error)
{
    if (job->base && number == 1)
        return pipe_open(
            source, (const char *[]){"sqfs2tar", "--no-skip", "--root-becomes=.", job->base, NULL},
            false, error);
    source->fd = tv_file_open(job->layers[number - (job->base ? 2 : 1)], O_RDONLY, error);
    return source->fd >= 0;
}

static bool read_layer(Job *job, unsigned number, int64_t *unpacked, EntryHandler *handle,
                       GError **error)
{
    g_auto(Pipe) source = {.fd = -1};
    if (!open_layer(job, number, &source, error))
        return false;
    g_autoptr(TvLayer) layer = tv_layer_open(source.fd, number, unpacked, error);
    for (TvLayerEntry entry; layer && tv_layer_next(layer, &entry, error);) {
        if (!entry.path)
            return pipe_close(&source, error) && tv_rootfs_end_layer(job->rootfs, error);
        if (!handle(job, layer, &entry, error)) {
            g_prefix_error(error, "%.200s: ", entry.path);
            break;
        }
    }
    return false;
}

static bool read_layers(Job *job, EntryHandler *handle, GError **error)
{
    const unsigned count = g_strv_length((char **)job->layers) + (job->base ? 1 : 0);
    int64_t unpacked = 0;
    for (unsigned number = 1; number <= count; number++) {
        if (!read_layer(job, number, &unpacked, handle, error)) {
            g_prefix_error(error, "layer %u of %u: ", number, count);
            return false;
        }
    }
    return true;
}

static bool add_to_model(Job *job, TvLayer *layer G_GNUC_UNUSED, const TvLayerEntry *entry,
                         GError **error)
{
    return tv_rootfs_add(job->rootfs, entry->path, &entry->inode, entry->same_as, error);
}

static bool fail_writing(const Job *job, GError **error)
{
    return tv_fail(error, TV_ERROR_HOST, "cannot pack the image: %s",
                   archive_error_string(job->tar));
}

static void add_xattrs(ArchiveEntry *header, GVariant *xattrs)
{
    for (size_t i = 0; xattrs && i < g_variant_n_children(xattrs); i++) {
        const char *name = NULL;
        g_autoptr(GVariant) value = NULL;
        g_variant_get_child(xattrs, i, "(^&ay@ay)", &name, &value);
        archive_entry_xattr_add_entry(header, name, g_variant_get_data(value),
                                      g_variant_get_size(value));
    }
}

static bool write_header(const Job *job, const char *path, const TvInode *inode,
                         const char *same_as, GError **error)
{
    g_autoptr(ArchiveEntry) header = archive_entry_new();
    archive_entry_set_pathname(header, path);
    archive_entry_set_mode(header, inode->mode);
    archive_entry_set_uid(header, inode->uid);
    archive_entry_set_gid(header, inode->gid);
    archive_entry_set_mtime(header, inode->mtime, 0);
    if (same_as) {
        archive_entry_set_hardlink(header, same_as);
    } else {
        archive_entry_set_size(header, inode->size);
        archive_entry_set_rdev(header, inode->device);
        archive_entry_set_symlink(header, inode->target);
        add_xattrs(header, inode->xattrs);
    }
    return archive_write_header(job->tar, header) == ARCHIVE_OK || fail_writing(job, error);
}

/* Writes all but the files with content, which it notes, and the further names of anything. */
static bool write_frame(const char *path, const TvInode *inode, void *data, GError **error)
{
    Job *job = data;
    if (g_hash_table_contains(job->paths, inode))
        return true;
    g_hash_table_insert(job->paths, (void *)inode, g_strdup(path));
    return inode->size > 0 ? g_hash_table_add(job->files, (void *)inode)
                           : write_header(job, path, inode, NULL, error);
}

static bool write_content(Job *job, TvLayer *layer, const TvLayerEntry *entry, GError **error)
{
    const TvInode *inode = g_hash_table_lookup(job->files, &entry->inode);
    if (!inode)
        return true;
    if (!write_header(job, g_hash_table_lookup(job->paths, inode), inode, NULL, error))
        return false;
    char bytes[64 * TV_KIB];
    ssize_t count = 0;
    while ((count = tv_layer_read(layer, bytes, sizeof bytes, error)) > 0)
        if (archive_write_data(job->tar, bytes, (size_t)count) != count)
            return fail_writing(job, error);
    return count == 0;
}

static bool write_hard_link(const char *path, const TvInode *inode, void *data, GError **error)
{
    const Job *job = data;
    const char *first = g_hash_table_lookup(job->paths, inode);
    return g_str_equal(path, first) || write_header(job, path, inode, first, error);
}

static unsigned hash_place(const void *data)
{
    const TvInode *inode = data;
    return inode->position * TV_LAYERS_MAX + inode->layer;
}

static int is_same_place(const void *left, const void *right)
{
    const TvInode *one = left;
    const TvInode *other = right;
    return one->layer == other->layer && one->position == other->position;
}

static bool write_tar(Job *job, int fd, GError **error)
{
    g_autoptr(Archive) tar = job->tar = archive_write_new();
    g_autoptr(GHashTable) paths = job->paths = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) files = job->files = g_hash_table_new(hash_place, is_same_place);
    if (archive_write_set_format_pax_restricted(tar) != ARCHIVE_OK ||
        archive_write_set_options(tar, "hdrcharset=BINARY,xattrheader=SCHILY") != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(tar, 64 * TV_KIB) != ARCHIVE_OK ||
        archive_write_open_fd(tar, fd) != ARCHIVE_OK)
        return fail_writing(job, error);
    return tv_rootfs_walk(job->rootfs, write_frame, job, error) &&
           read_layers(job, write_content, error) &&
           tv_rootfs_walk(job->rootfs, write_hard_link, job, error) &&
           (archive_write_close(tar) == ARCHIVE_OK || fail_writing(job, error));
}

bool tv_flatten(const char *base, const char *const *layers, const char *output, GError **error)
{
    g_autoptr(TvRootfs) rootfs = tv_rootfs_new();
    Job job = {base, layers, rootfs};
    /* Small blocks of lz4 are the quickest for an emulated CPU to read. */
    const char *argv[] = {"tar2sqfs", "--quiet",          "--force", "--no-skip",
                          "-clz4",    "--block-size=32K", output,    NULL};
    g_auto(Pipe) packer = {.fd = -1};
    return read_layers(&job, add_to_model, error) && pipe_open(&packer, argv, true, error) &&
           write_tar(&job, packer.fd, error) && pipe_close(&packer, error);
}
