/* Answers questions about a tree, so that the asker fetches only what it lacks. */
#include "wire/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    TvTreeCopy *copy;
    const char *root_path;
    int root;
    dev_t device;
} Tree;

static bool put_end(const Tree *tree)
{
    return tv_tree_put(tree->copy, tv_message_data(TV_LANE_ENTRY, NULL, 0));
}

/* For a call that failed. Processes work on in the tree, so what was listed may be gone. */
static bool answer_missing(const Tree *tree, const char *path)
{
    if (errno == ENOENT || errno == ENOTDIR)
        return put_end(tree);
    return tv_fault(&tree->copy->fault, errno, "cannot read %s/%s", tree->root_path, path);
}

static bool put_child(const Tree *tree, int folder, const struct dirent *child)
{
    struct stat status = {.st_mode = DTTOIF(child->d_type)};
    if (child->d_type == DT_DIR || child->d_type == DT_UNKNOWN) {
        if (fstatat(folder, child->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            (S_ISDIR(status.st_mode) && status.st_dev != tree->device))
            status.st_mode = 0;
    }
    return tv_tree_put(tree->copy, tv_tree_entry(child->d_name, &status, NULL));
}

static bool answer_list(const Tree *tree, const char *path)
{
    TV_AUTO_FD fd = openat(tree->root, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TV_AUTO_LISTING listing = tv_listing_open(&fd);
    if (!listing)
        return answer_missing(tree, path);
    for (const struct dirent *child; (child = tv_listing_next(listing));)
        if (!put_child(tree, dirfd(listing), child))
            return false;
    return errno ? answer_missing(tree, path) : put_end(tree);
}

static bool has_sum(int fd, uint64_t expected)
{
    uint64_t sum = 0;
    char block[TV_CHUNK_MAX];
    ssize_t count = 0;
    for (off_t offset = 0; (count = pread(fd, block, sizeof block, offset)) > 0; offset += count)
        sum = tv_tree_sum(sum, block, (size_t)count);
    return count == 0 && sum == expected;
}

static bool answer_read(const Tree *tree, const char *path, const TvMessage *question)
{
    struct stat status;
    if (fstatat(tree->root, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return answer_missing(tree, path);
    if (!S_ISREG(status.st_mode)) {
        char target[PATH_MAX] = {0};
        if (S_ISLNK(status.st_mode) && readlinkat(tree->root, path, target, PATH_MAX - 1) < 0)
            return answer_missing(tree, path);
        return tv_tree_put(tree->copy, tv_tree_entry(NULL, &status, target));
    }

    TV_AUTO_FD fd = openat(tree->root, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return answer_missing(tree, path);
    const bool same = status.st_size == tv_message_number(question, "size", -1) &&
                      has_sum(fd, (uint64_t)tv_message_number(question, "sum", 0));
    TvMessage *entry = tv_tree_entry(NULL, &status, NULL);
    tv_message_add_number(&entry, "same", same);
    return tv_tree_put(tree->copy, entry) && (same || tv_tree_put_file(tree->copy, fd));
}

static bool answer(const Tree *tree, const TvMessage *question)
{
    const char *folder = tv_message_text(question, "list");
    const char *file = tv_message_text(question, "read");
    if (folder)
        return answer_list(tree, folder);
    return file ? answer_read(tree, file, question)
                : tv_fault(&tree->copy->fault, EINVAL, "a question names no path");
}

/* Takes in the whole round first. Otherwise each side could wait for the other to read. */
static bool answer_round(const Tree *tree)
{
    TvMessage *questions = NULL;
    TvMessage **last = &questions;
    bool going = true;
    for (;;) {
        TV_AUTO_MESSAGE question = NULL;
        going = tv_tree_next(tree->copy, TV_LANE_ENTRY, &question);
        if (!going || question->head.size == 0)
            break;
        question->next = NULL;
        *last = tv_message_steal(&question);
        last = &(*last)->next;
    }
    while (questions) {
        TV_AUTO_MESSAGE question = questions;
        questions = question->next;
        going = going && answer(tree, question);
    }
    return going;
}

bool tv_tree_answer(TvTreeCopy *copy, const char *root)
{
    tv_tree_descend(copy, root);
    TV_AUTO_FD fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return tv_fault(&copy->fault, errno, "cannot read %s", root);
    const Tree tree = {copy, root, fd, status.st_dev};
    while (answer_round(&tree))
        continue;
    return copy->fault.flow == TV_FLOW_CLOSED;
}
