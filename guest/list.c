/* Lists a folder, level by level, so that a cut list still shows the top of the tree. */
#include "guest/agent.h"
#include "wire/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    TvJob *job;
    int root;
    int64_t room; /* for entries; negative once the list is cut */
    bool deeper;  /* the last level held a folder */
    char path[PATH_MAX];
} Listing;

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static void send_entry(Listing *listing, int folder, const char *path)
{
    struct stat status;
    char target[PATH_MAX] = {0};
    if (fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) < 0 || listing->room-- == 0)
        return;
    const bool linked =
        S_ISLNK(status.st_mode) && readlinkat(folder, path, target, PATH_MAX - 1) > 0;
    listing->deeper |= S_ISDIR(status.st_mode);
    if (tv_stream_put(listing->job->stream, TV_WAIT_FOREVER,
                      tv_tree_entry(path, &status, linked ? target : NULL)) != TV_FLOW_OK)
        listing->room = -1;
}

/* listing->path is the folder, with a slash at its end; entries are named from `start` on. */
static void send_level(Listing *listing, size_t start, int64_t levels_down)
{
    struct dirent **children = NULL;
    const int count = scandir(listing->path, &children, is_child, alphasort);
    const size_t length = strlen(listing->path);
    for (int i = 0; i < count; i++) {
        const size_t space = sizeof listing->path - length;
        const bool fits = (size_t)snprintf(listing->path + length, space, "%s%s",
                                           children[i]->d_name, levels_down ? "/" : "") < space;
        if (fits && listing->room >= 0 && levels_down == 0)
            send_entry(listing, listing->root, listing->path + start);
        else if (fits && listing->room >= 0 && children[i]->d_type == DT_DIR)
            send_level(listing, start, levels_down - 1);
        free(children[i]);
    }
    free(children);
    listing->path[length] = '\0';
}

bool tv_serve_list(TvJob *job)
{
    const char *path = NULL;
    if (!tv_job_text(job, "path", &path))
        return false;
    TV_AUTO_FD root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 && errno != ENOTDIR)
        return tv_fault(&job->fault, errno, "cannot list %s", path);

    Listing listing = {job, root, tv_message_number(job->request, "limit", INT64_MAX), true};
    snprintf(listing.path, sizeof listing.path, "%s/", path);
    const int64_t depth = root < 0 ? 0 : tv_message_number(job->request, "depth", 1);
    if (root < 0)
        send_entry(&listing, AT_FDCWD, path);
    for (int64_t level = 0; level < depth && listing.deeper && listing.room >= 0; level++) {
        listing.deeper = false;
        send_level(&listing, strlen(listing.path), level);
    }
    tv_message_add_number(&job->result, "cut", listing.room < 0);
    return true;
}
