/* Sends a tree: an entry, then a file's bytes or a folder's entries, each list with its end. */
#include "wire/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static bool send_node(TvTreeCopy *copy, int folder, const char *name, int depth);

bool tv_tree_put(TvTreeCopy *copy, TvMessage *message)
{
    return tv_flowing(tv_stream_put(copy->stream, copy->wait, message), &copy->fault);
}

static bool cannot_read(TvTreeCopy *copy)
{
    return tv_fault(&copy->fault, errno, "cannot read %s", copy->path);
}

bool tv_tree_put_file(TvTreeCopy *copy, int fd)
{
    for (size_t size = 1; size > 0;) {
        TvMessage *chunk = tv_message_read(TV_LANE_BYTES, fd);
        if (!chunk)
            return cannot_read(copy);
        size = chunk->head.size;
        copy->bytes += (int64_t)size;
        if (!tv_tree_put(copy, chunk))
            return false;
    }
    return true;
}

static bool send_children(TvTreeCopy *copy, int *fd, int depth)
{
    if (depth >= TV_TREE_DEPTH_MAX)
        return tv_fault(&copy->fault, 0, "more than %d folders deep, so pack it with tar: %s",
                        TV_TREE_DEPTH_MAX, copy->path);
    TV_AUTO_LISTING listing = tv_listing_open(fd);
    if (!listing)
        return cannot_read(copy);
    for (const struct dirent *child; (child = tv_listing_next(listing));) {
        const size_t length = tv_tree_descend(copy, child->d_name);
        if (!send_node(copy, dirfd(listing), child->d_name, depth + 1))
            return false;
        copy->path[length] = '\0';
    }
    return errno ? cannot_read(copy) : tv_tree_put(copy, tv_message_data(TV_LANE_ENTRY, NULL, 0));
}

static bool send_link(TvTreeCopy *copy, int folder, const char *name, const struct stat *status)
{
    char target[PATH_MAX] = {0};
    if (readlinkat(folder, name, target, sizeof target - 1) < 0)
        return cannot_read(copy);
    return tv_tree_put(copy, tv_tree_entry(name, status, target));
}

static bool send_node(TvTreeCopy *copy, int folder, const char *name, int depth)
{
    struct stat status;
    if (fstatat(folder, name, &status, depth ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return cannot_read(copy);
    if (depth > 0 && copy->leaves_out && copy->leaves_out(copy->path, &status, copy->data))
        return true;
    copy->entries++;
    if (S_ISLNK(status.st_mode))
        return send_link(copy, folder, name, &status);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        if (depth == 0)
            return tv_fault(&copy->fault, 0, "%s is neither a file nor a folder", copy->path);
        tv_tree_report(copy, "left out: not a file, folder or link");
        return tv_tree_put(copy, tv_tree_entry(name, &status, NULL));
    }

    TV_AUTO_FD fd =
        openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | (depth ? O_NOFOLLOW : 0));
    if (fd < 0)
        return cannot_read(copy);
    return tv_tree_put(copy, tv_tree_entry(depth ? name : ".", &status, NULL)) &&
           (S_ISDIR(status.st_mode) ? send_children(copy, &fd, depth) : tv_tree_put_file(copy, fd));
}

bool tv_tree_send(TvTreeCopy *copy, const char *source)
{
    tv_tree_descend(copy, source);
    return send_node(copy, AT_FDCWD, source, 0);
}
