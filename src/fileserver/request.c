/* What the handlers share: the table of fids, and the fields of a reply. */
#include "fileserver/request.h"

#include <fcntl.h>

enum {
    QID_FILE = 0,
    QID_LINK = 0x02,
    QID_FOLDER = 0x80
};

int tv_share_keep(TvShare *share, uint32_t fid, int fd)
{
    if (fd < 0)
        return errno;
    void *key = GUINT_TO_POINTER(fid);
    if (g_tree_nnodes(share->fids) >= TV_FIDS_MAX && !g_tree_lookup_node(share->fids, key)) {
        close(fd);
        return EMFILE;
    }
    g_tree_insert(share->fids, key, GINT_TO_POINTER(fd));
    return 0;
}

char *tv_share_link(int fd)
{
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

void tv_reply_number(GByteArray *reply, uint64_t number, size_t size)
{
    const uint64_t little = GUINT64_TO_LE(number);
    g_byte_array_append(reply, (const uint8_t *)&little, (guint)size);
}

void tv_reply_text(GByteArray *reply, const char *text)
{
    tv_reply_number(reply, strlen(text), 2);
    g_byte_array_append(reply, (const uint8_t *)text, (guint)strlen(text));
}

void tv_reply_qid(const TvNineRequest *request, const struct stat *status)
{
    const int other_type = S_ISLNK(status->st_mode) ? QID_LINK : QID_FILE;
    tv_reply_number(request->reply, S_ISDIR(status->st_mode) ? QID_FOLDER : other_type, 1);
    /* Version 0 tells the guest's kernel not to cache the file. */
    tv_reply_number(request->reply, 0, 4);
    /* Inode numbers repeat where the folder holds several file systems. */
    const uint64_t device = status->st_dev ^ request->share->device;
    tv_reply_number(request->reply, status->st_ino ^ (device << 44), 8);
}

int tv_reply_qid_of(const TvNineRequest *request, int folder, const char *name)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return errno;
    tv_reply_qid(request, &status);
    return 0;
}
