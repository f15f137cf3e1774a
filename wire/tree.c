/* What the two ends of a tree's copy share. */
#include "wire/tree.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void tv_tree_name(const char *source, char name[static NAME_MAX + 1])
{
    const char *end = strchr(source, '\0');
    while (end > source && end[-1] == '/')
        end--;
    const char *start = end;
    while (start > source && start[-1] != '/')
        start--;
    snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - start), start);
    if (!*name || strcmp(name, "..") == 0)
        snprintf(name, NAME_MAX + 1, ".");
}

static const char *type_of(mode_t mode)
{
    if (S_ISREG(mode))
        return "file";
    if (S_ISDIR(mode))
        return "directory";
    return S_ISLNK(mode) ? "symlink" : "other";
}

TvMessage *tv_tree_entry(const char *name, const struct stat *status, const char *link_target)
{
    TvMessage *entry = tv_message_data(TV_LANE_ENTRY, NULL, 0);
    tv_message_add(&entry, "type", type_of(status->st_mode));
    tv_message_add(&entry, "name", name);
    tv_message_add_number(&entry, "mode", status->st_mode & 07777);
    tv_message_add_number(&entry, "size", status->st_size);
    tv_message_add_number(&entry, "mtime", status->st_mtim.tv_sec);
    tv_message_add_number(&entry, "mtime_ns", status->st_mtim.tv_nsec);
    tv_message_add(&entry, "target", link_target);
    return entry;
}

size_t tv_tree_descend(TvTreeCopy *copy, const char *name)
{
    const size_t length = strlen(copy->path);
    const bool needs_slash = length > 0 && copy->path[length - 1] != '/';
    snprintf(copy->path + length, sizeof copy->path - length, "%s%s", needs_slash ? "/" : "", name);
    return length;
}

void tv_tree_report(const TvTreeCopy *copy, const char *what)
{
    if (copy->report)
        copy->report(copy->path, what, copy->data);
}

uint64_t tv_tree_sum(uint64_t sum, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof sum) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, (const char *)bytes + at, sizeof word);
        else
            memcpy(&word, (const char *)bytes + at, size - at);
        sum = (sum + word + 1) * 0x9e3779b97f4a7c15;
        sum ^= sum >> 29;
    }
    return sum;
}

DIR *tv_listing_open(int *fd)
{
    DIR *listing = *fd < 0 ? NULL : fdopendir(*fd);
    if (listing)
        *fd = -1;
    return listing;
}

const struct dirent *tv_listing_next(DIR *listing)
{
    for (;;) {
        errno = 0;
        const struct dirent *child = readdir(listing);
        if (!child || tv_tree_is_one_component(child->d_name))
            return child;
    }
}

void tv_listing_close(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}
