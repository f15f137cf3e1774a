/* Reads the user's folder, whose contents are hostile: no link is followed, and no path leaves it.
 */
#pragma once

#include "workspace/entry.h"

typedef struct {
    const char *path; /* absolute, with no link in it */
    int fd;
} TvRoot;

/* Borrows the path. */
bool tv_root_open(TvRoot *root, const char *path, GError **error);
void tv_root_clear(TvRoot *root);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TvRoot, tv_root_clear)
#define TV_ROOT_INIT                                                                               \
    {                                                                                              \
        .fd = -1                                                                                   \
    }

/* -1 with errno set; ELOOP for a link on the way. */
int tv_root_open_at(const TvRoot *root, const char *path, int flags);

/* Of a link itself. False with errno set. */
bool tv_root_stat(const TvRoot *root, const char *path, struct stat *status);

/* Whether errno, after a call here, says that nothing has that path. */
bool tv_root_missed(void);

/* Sets the error from errno, and is false. */
bool tv_root_fail(const TvRoot *root, const char *verb, const char *path, GError **error);

/* Appends an entry for each child, whose path is its name alone and whose mode is its type alone.
 */
bool tv_root_list(const TvRoot *root, const char *folder, GPtrArray *children, GError **error);

/* A link's target, or NULL with errno set. */
GBytes *tv_root_read_link(const TvRoot *root, const char *path);

/* A regular file's bytes. What is missing, or of another type, reads as empty. */
GBytes *tv_root_read(const TvRoot *root, const char *path, size_t limit, GError **error);

/* Whether the entry's path holds its kind and content. */
bool tv_root_holds(const TvRoot *root, const TvEntry *entry);
