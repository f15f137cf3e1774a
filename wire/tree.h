/* Copies a file or a folder over a stream: bytes, type, mode, time and link target. */
#pragma once

#include "wire/fault.h"

#include <limits.h>
#include <sys/stat.h>

#define TV_TREE_DEPTH_MAX 128
#define TV_TREE_ENTRIES_MAX 4000000

typedef struct {
    TvStream *stream;
    const TvWait *wait;
    /* Hears of each thing that the copy cannot keep. May be NULL. */
    void (*report)(const char *path, const char *what, void *data);
    void *data;

    int64_t entries;
    int64_t bytes;
    TvFault fault;
    char path[PATH_MAX]; /* of the entry at hand, for messages alone */
} TvTreeCopy;

/* Follows `source` itself if it is a link, and no link below it. */
bool tv_tree_send(TvTreeCopy *copy, const char *source);

typedef struct {
    const char *path;
    const char *name; /* for the copy when `path` is a folder; "." merges it into that folder */
    /* Set for a sender that is trusted, as the host is by a guest. Otherwise set-id bits are
     * dropped, and `path` is refused when it is a link, which an earlier copy may have made. */
    bool trusting;
    uid_t uid; /* of what is made; -1 leaves it */
    gid_t gid;
} TvTreeTarget;

/* Writes nothing outside the target, whatever the sender says: each name is one component, opened
 * from its folder's descriptor, and no link is followed. A file is replaced whole or not at all. */
bool tv_tree_receive(TvTreeCopy *copy, const TvTreeTarget *target);

/* The name that a copy of `source` gets inside a folder: its last component, or ".". */
void tv_tree_name(const char *source, char name[static NAME_MAX + 1]);

/* The message that describes a file. */
TvMessage *tv_tree_entry(const char *name, const struct stat *status, const char *link_target);

/* Steps copy->path down to `name`, and returns the length to cut it back to. */
size_t tv_tree_descend(TvTreeCopy *copy, const char *name);

void tv_tree_report(const TvTreeCopy *copy, const char *what);
