/* One 9P2000.L request, as its handler sees it.
 *
 * A fid, the guest's name for a file, is a descriptor here. Handlers reach other files only by one
 * plain name in such a folder, and follow no link, so no request leads out of the mount. */
#pragma once

#include "fileserver/protected.h"

#include <stdint.h>

#define TV_FIDS_MAX 16384
#define TV_WALK_MAX 16
#define TV_REQUEST_NUMBERS_MAX 9

typedef struct {
    const char *folder;
    bool writable;
    TvProtected *protected; /* NULL when nothing is */
    GTree *fids;            /* from number to descriptor */
    dev_t device;           /* the folder's */
    uint32_t uid, gid;      /* whom the guest sees as the owner of everything */
    uint32_t message_max;
} TvShare;

/* The fields of each kind stand in the order in which they came. */
typedef struct {
    TvShare *share;
    uint32_t fid; /* the first */
    int files[2]; /* the fids' descriptors */
    uint64_t numbers[TV_REQUEST_NUMBERS_MAX];
    char **texts;
    const uint8_t *data; /* as many bytes as the last number says */
    GByteArray *reply;
} TvNineRequest;

/* Adds its answer to the reply and returns 0, or returns an errno value. */
typedef int TvNineHandler(const TvNineRequest *request);

/* browse.c: those that change nothing. */
TvNineHandler tv_nine_version, tv_nine_auth, tv_nine_attach, tv_nine_walk, tv_nine_clunk,
    tv_nine_getattr, tv_nine_statfs, tv_nine_readlink, tv_nine_readdir, tv_nine_read, tv_nine_flush,
    tv_nine_lock, tv_nine_getlock;

/* change.c: those that may. */
TvNineHandler tv_nine_open, tv_nine_create, tv_nine_write, tv_nine_fsync, tv_nine_setattr,
    tv_nine_mkdir, tv_nine_symlink, tv_nine_link, tv_nine_mknod, tv_nine_renameat, tv_nine_unlinkat;

/* Gives the fid this descriptor, and closes the one that it had. Takes -1 with errno set, too. */
int tv_share_keep(TvShare *share, uint32_t fid, int fd);

/* A path by which the kernel finds the descriptor's file. */
char *tv_share_link(int fd);

void tv_reply_number(GByteArray *reply, uint64_t number, size_t size);
void tv_reply_text(GByteArray *reply, const char *text);

/* A qid is a file's identity. */
void tv_reply_qid(const TvNineRequest *request, const struct stat *status);
int tv_reply_qid_of(const TvNineRequest *request, int folder, const char *name);
