/* Reads the user's folder, whose contents are hostile. */
#include "workspace/root.h"

#include "base/file.h"
#include "base/route.h"
#include "wire/tree.h"

#include <fcntl.h>

bool tv_root_open(TvRoot *root, const char *path, GError **error)
{
    *root = (TvRoot){path, tv_open_without_links(AT_FDCWD, path, O_PATH | O_DIRECTORY)};
    if (root->fd < 0 && errno == ELOOP)
        return tv_fail(error, TV_ERROR_CONFLICT,
                       "%s now leads through a link; put the folder back where it was", path);
    return root->fd >= 0 || tv_fail_errno(error, "cannot open the folder %s", path);
}

void tv_root_clear(TvRoot *root)
{
    tv_close(&root->fd);
}

int tv_root_open_at(const TvRoot *root, const char *path, int flags)
{
    return tv_open_without_links(root->fd, *path ? path : ".", flags);
}

bool tv_root_stat(const TvRoot *root, const char *path, struct stat *status)
{
    g_autofd int fd = tv_root_open_at(root, path, O_PATH | O_NOFOLLOW);
    return fd >= 0 && fstat(fd, status) == 0;
}

bool tv_root_missed(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

bool tv_root_fail(const TvRoot *root, const char *verb, const char *path, GError **error)
{
    const int reason = errno;
    g_autofree char *whole = tv_path_join(root->path, path);
    g_autofree char *quoted = tv_path_quote("", whole);
    errno = reason;
    return tv_fail_errno(error, "cannot %s %s", verb, quoted);
}

bool tv_root_list(const TvRoot *root, const char *folder, GPtrArray *children, GError **error)
{
    g_autofd int fd = tv_root_open_at(root, folder, O_RDONLY | O_DIRECTORY);
    TV_AUTO_LISTING listing = tv_listing_open(&fd);
    if (!listing)
        return tv_root_missed() || tv_root_fail(root, "read", folder, error);
    for (const struct dirent *child; (child = tv_listing_next(listing));) {
        struct stat status = {.st_mode = DTTOIF(child->d_type)};
        if (child->d_type == DT_UNKNOWN)
            fstatat(dirfd(listing), child->d_name, &status, AT_SYMLINK_NOFOLLOW);
        const mode_t type = status.st_mode & S_IFMT;
        const bool usual = S_ISREG(type) || S_ISDIR(type) || S_ISLNK(type);
        tv_entries_add(children, &(TvEntry){(char *)child->d_name, usual ? type : 0});
    }
    return errno == 0 || tv_root_fail(root, "read", folder, error);
}

GBytes *tv_root_read_link(const TvRoot *root, const char *path)
{
    g_autofd int fd = tv_root_open_at(root, path, O_PATH | O_NOFOLLOW);
    char target[PATH_MAX];
    const ssize_t size = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof target);
    return size < 0 ? NULL : g_bytes_new(target, (size_t)size);
}

GBytes *tv_root_read(const TvRoot *root, const char *path, size_t limit, GError **error)
{
    struct stat status = {0};
    const bool found = tv_root_stat(root, path, &status);
    if (found ? !S_ISREG(status.st_mode) : tv_root_missed())
        return g_bytes_new(NULL, 0);

    const size_t size = (size_t)status.st_size;
    if (size > limit) {
        errno = EFBIG;
    } else if (found) {
        g_autofd int fd = tv_root_open_at(root, path, O_RDONLY);
        g_autofree char *bytes = g_malloc(size);
        if (fd >= 0 && tv_file_read_at(fd, bytes, size, 0))
            return g_bytes_new_take(g_steal_pointer(&bytes), size);
    }
    tv_root_fail(root, "read", path, error);
    return NULL;
}

bool tv_root_holds(const TvRoot *root, const TvEntry *entry)
{
    size_t size = 0;
    const char *bytes = g_bytes_get_data(entry->content, &size);
    struct stat status;
    if (!tv_root_stat(root, entry->path, &status) ||
        tv_entry_kind(status.st_mode) != tv_entry_kind(entry->mode))
        return false;
    if (S_ISLNK(entry->mode)) {
        g_autoptr(GBytes) target = tv_root_read_link(root, entry->path);
        return target && g_bytes_equal(target, entry->content);
    }

    g_autofd int fd = tv_root_open_at(root, entry->path, O_RDONLY);
    bool same = fd >= 0 && (size_t)status.st_size == size;
    for (size_t at = 0; same && at < size; at += TV_CHUNK_MAX) {
        char block[TV_CHUNK_MAX];
        const size_t piece = MIN(size - at, sizeof block);
        same = tv_file_read_at(fd, block, piece, (off_t)at) && !memcmp(block, bytes + at, piece);
    }
    return same;
}
