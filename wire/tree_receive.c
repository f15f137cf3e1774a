/* Receives a tree from a sender who may be hostile. */
#include "wire/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

typedef struct {
    TvTreeCopy *copy;
    const TvTreeTarget *target;
    const TvMessage *entry;
    int folder;
    const char *name;
    int depth;
} Node;

static bool receive_node(const Node *node);

static bool cannot_write(TvTreeCopy *copy)
{
    return tv_fault(&copy->fault, errno, "cannot write %s", copy->path);
}

static bool malformed(TvTreeCopy *copy, const char *what)
{
    return tv_fault(&copy->fault, 0, "the sender gave %s at %s", what, copy->path);
}

bool tv_tree_next(TvTreeCopy *copy, TvLane lane, TvMessage **message)
{
    return tv_flowing(tv_stream_receive(copy->stream, copy->wait, message), &copy->fault) &&
           ((*message)->head.lane == lane || malformed(copy, "data out of order"));
}

bool tv_tree_is_one_component(const char *name)
{
    return name && *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static bool set_attributes(const Node *node, int fd)
{
    mode_t mode = (mode_t)tv_message_number(node->entry, "mode", 0600) & 07777;
    if (!node->target->trusting && mode & (S_ISUID | S_ISGID)) {
        mode &= ~(mode_t)(S_ISUID | S_ISGID);
        tv_tree_report(node->copy, "copied without its set-id bits");
    }
    const struct timespec times[] = {
        {.tv_nsec = UTIME_OMIT},
        {tv_message_number(node->entry, "mtime", 0), tv_message_number(node->entry, "mtime_ns", 0)},
    };
    if (node->target->uid != (uid_t)-1 && fchown(fd, node->target->uid, node->target->gid) < 0)
        return cannot_write(node->copy);
    if (fchmod(fd, mode) < 0 || futimens(fd, times) < 0)
        tv_tree_report(node->copy, "copied without its mode or time");
    return true;
}

static bool receive_bytes(TvTreeCopy *copy, int fd)
{
    for (;;) {
        TV_AUTO_MESSAGE chunk = NULL;
        if (!tv_tree_next(copy, TV_LANE_BYTES, &chunk))
            return false;
        if (chunk->head.size == 0)
            return true;
        copy->bytes += chunk->head.size;
        if (!tv_fd_write(fd, chunk->bytes, chunk->head.size))
            return cannot_write(copy);
    }
}

/* Both fail, with EEXIST, rather than touch what is there. */
typedef bool Maker(const Node *node, const char *name, bool *made);

static bool make_file(const Node *node, const char *name, bool *made)
{
    TV_AUTO_FD fd = openat(node->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    *made = fd >= 0;
    return *made ? receive_bytes(node->copy, fd) && set_attributes(node, fd)
                 : cannot_write(node->copy);
}

static bool make_link(const Node *node, const char *name, bool *made)
{
    const char *link_target = tv_message_text(node->entry, "target");
    if (!link_target)
        return malformed(node->copy, "a link with no target");
    *made = symlinkat(link_target, node->folder, name) == 0;
    return (*made && fchownat(node->folder, name, node->target->uid, node->target->gid,
                              AT_SYMLINK_NOFOLLOW) == 0) ||
           cannot_write(node->copy);
}

static bool make_or_replace(const Node *node, Maker *make)
{
    const char *name = node->name;
    char draft[32];
    bool made = false;
    bool done = make(node, name, &made);
    if (!made && node->copy->fault.number == EEXIST) {
        unsigned long long unique = 0;
        if (getrandom(&unique, sizeof unique, 0) < 0)
            return cannot_write(node->copy);
        snprintf(draft, sizeof draft, ".toolvm-%llx", unique);
        name = draft;
        done = make(node, name, &made) &&
               (renameat(node->folder, name, node->folder, node->name) == 0 ||
                cannot_write(node->copy));
    }
    if (made && !done)
        unlinkat(node->folder, name, 0);
    return done;
}

static bool receive_children(const Node *node, int fd)
{
    TvTreeCopy *copy = node->copy;
    for (;;) {
        TV_AUTO_MESSAGE entry = NULL;
        if (!tv_tree_next(copy, TV_LANE_ENTRY, &entry))
            return false;
        if (entry->head.size == 0)
            return true;
        const char *name = tv_message_text(entry, "name");
        if (!tv_tree_is_one_component(name))
            return malformed(copy, "a name that leads out of its folder");
        const size_t length = tv_tree_descend(copy, name);
        if (!receive_node(&(Node){copy, node->target, entry, fd, name, node->depth + 1}))
            return false;
        copy->path[length] = '\0';
    }
}

static bool receive_folder(const Node *node)
{
    if (node->depth >= TV_TREE_DEPTH_MAX)
        return malformed(node->copy, "folders nested too deep");
    const bool made = mkdirat(node->folder, node->name, 0700) == 0;
    if (!made && errno != EEXIST)
        return cannot_write(node->copy);
    TV_AUTO_FD fd =
        openat(node->folder, node->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
        return tv_fault(&node->copy->fault, 0, "cannot put a folder over the file or link %s",
                        node->copy->path);
    if (fd < 0)
        return cannot_write(node->copy);
    return receive_children(node, fd) &&
           (!(made || node->target->adopting) || set_attributes(node, fd));
}

static bool receive_node(const Node *node)
{
    if (++node->copy->entries > TV_TREE_ENTRIES_MAX)
        return malformed(node->copy, "too many files");
    if (tv_message_says(node->entry, "type", "directory"))
        return receive_folder(node);
    if (tv_message_says(node->entry, "type", "file"))
        return make_or_replace(node, make_file);
    if (node->depth == 0)
        return malformed(node->copy, "neither a file nor a folder");
    if (tv_message_says(node->entry, "type", "symlink"))
        return make_or_replace(node, make_link);
    tv_tree_report(node->copy, "left out: not a file, folder or link");
    return true;
}

bool tv_tree_receive(TvTreeCopy *copy, const TvTreeTarget *target)
{
    tv_tree_descend(copy, target->path);
    TV_AUTO_MESSAGE entry = NULL;
    if (!tv_tree_next(copy, TV_LANE_ENTRY, &entry))
        return false;

    struct stat status;
    if (!target->trusting && lstat(target->path, &status) == 0 && S_ISLNK(status.st_mode))
        return tv_fault(&copy->fault, 0,
                        "%s is a link; name the place that it leads to, or add a slash",
                        copy->path);
    TV_AUTO_FD folder = open(target->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        tv_tree_descend(copy, target->name);
        return receive_node(&(Node){copy, target, entry, folder, target->name, 0});
    }

    const size_t length = strlen(target->path);
    const bool wants_folder = length > 0 && target->path[length - 1] == '/';
    if (length >= PATH_MAX || (wants_folder && !tv_message_says(entry, "type", "directory")))
        return cannot_write(copy);
    char parent[PATH_MAX];
    char whole[PATH_MAX];
    memcpy(parent, target->path, length + 1);
    memcpy(whole, target->path, length + 1);
    folder = open(dirname(parent), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return cannot_write(copy);
    return receive_node(&(Node){copy, target, entry, folder, basename(whole), 0});
}
