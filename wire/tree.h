/* Copies a file or a folder over a stream: bytes, type, mode, time and link target. */
#pragma once

#include "wire/fault.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#define TV_TREE_DEPTH_MAX 128
#define TV_TREE_ENTRIES_MAX 4000000

typedef struct {
    TvStream *stream;
    const TvWait *wait;
    /* Hears of each thing that the copy cannot keep. May be NULL. */
    void (*report)(const char *path, const char *what, void *data);
    /* Asked about each entry below the source that is to be sent. May be NULL. */
    bool (*leaves_out)(const char *path, const struct stat *status, void *data);
    void *data;

    int64_t entries;
    int64_t bytes;
    TvFault fault;
    char path[PATH_MAX]; /* of the entry at hand, and never opened */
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
    bool adopting; /* a folder that is there already gets the owner, mode and time too */
} TvTreeTarget;

/* Writes nothing outside the target, whatever the sender says: each name is one component, opened
 * from its folder's descriptor, and no link is followed. A file is replaced whole or not at all. */
bool tv_tree_receive(TvTreeCopy *copy, const TvTreeTarget *target);

/* Answers questions about the tree at `root` until the stream ends, or a question cannot be
 * answered. Questions come in rounds, each closed by an empty entry, and are answered in order:
 *   list=PATH                   an entry for each child, then an empty one
 *   read=PATH [size=N sum=N]    an empty entry if it is gone, else its entry; then a file's bytes,
 *                               unless it has that size and sum, for which the entry says same=1
 * A folder with something mounted on it is listed as "other". */
bool tv_tree_answer(TvTreeCopy *copy, const char *root);

/* Adds bytes to a checksum that starts at 0. Each piece but the last is a multiple of 8 long. It
 * tells edits apart, and is no defence against a forger. */
uint64_t tv_tree_sum(uint64_t sum, const void *bytes, size_t size);

/* One message, and the rest of a file with its end. */
bool tv_tree_put(TvTreeCopy *copy, TvMessage *message);
bool tv_tree_put_file(TvTreeCopy *copy, int fd);

/* The next message, which must be of this lane. */
bool tv_tree_next(TvTreeCopy *copy, TvLane lane, TvMessage **message);

bool tv_tree_is_one_component(const char *name);

/* The name that a copy of `source` gets inside a folder: its last component, or ".". */
void tv_tree_name(const char *source, char name[static NAME_MAX + 1]);

/* The message that describes a file. */
TvMessage *tv_tree_entry(const char *name, const struct stat *status, const char *link_target);

/* Steps copy->path down to `name`, and returns the length to cut it back to. */
size_t tv_tree_descend(TvTreeCopy *copy, const char *name);

void tv_tree_report(const TvTreeCopy *copy, const char *what);

/* Takes over the descriptor. NULL, with errno kept, when that is -1. */
DIR *tv_listing_open(int *fd);

/* The next child but for "." and "..". After the last, errno is 0 unless reading failed. */
const struct dirent *tv_listing_next(DIR *listing);

void tv_listing_close(DIR **listing);
#define TV_AUTO_LISTING __attribute__((cleanup(tv_listing_close))) DIR *
