/* The requests that change nothing in the folder. Each comment lists a request's fields. */
#include "fileserver/request.h"
#include "fileserver/server.h"
#include "wire/tree.h"

#include <fcntl.h>
#include <sys/vfs.h>

#define VERSION "9P2000.L"
#define MESSAGE_MIN 8192
/* What a reply holds before its data. */
#define DATA_OFFSET 11
/* A folder's entry less its name: qid[13] offset[8] type[1] length[2] */
#define ENTRY_SIZE 24
#define BASIC_ATTRIBUTES 0x7ff
#define BLOCK_SIZE (128 * 1024)
#define NINEP_MAGIC 0x01021997
#define LOCK_GRANTED 0
#define LOCK_FREE 2

/* size, version */
int tv_nine_version(const TvNineRequest *request)
{
    if (!g_str_equal(request->texts[0], VERSION) || request->numbers[0] < MESSAGE_MIN)
        return EPROTONOSUPPORT;
    request->share->message_max = (uint32_t)MIN(request->numbers[0], TV_NINEP_MESSAGE_MAX);
    tv_reply_number(request->reply, request->share->message_max, 4);
    tv_reply_text(request->reply, VERSION);
    return 0;
}

/* No login is needed, and this is how 9P2000.L says so. */
int tv_nine_auth(G_GNUC_UNUSED const TvNineRequest *request)
{
    return ENOENT;
}

/* new fid, unused fid, user's name, "UID:GID", user's number */
int tv_nine_attach(const TvNineRequest *request)
{
    TvShare *share = request->share;
    char *rest = NULL;
    share->uid = (uint32_t)strtoul(request->texts[1], &rest, 10);
    share->gid = *rest == ':' ? (uint32_t)strtoul(rest + 1, NULL, 10) : 0;
    g_autofd int root = open(share->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (root < 0 || fstat(root, &status) < 0)
        return errno;
    share->device = status.st_dev;
    tv_reply_qid(request, &status);
    return tv_share_keep(share, (uint32_t)request->numbers[0], g_steal_fd(&root));
}

/* fid, new fid, names. Linux takes a walk that fails halfway as an error, so that is the answer. */
int tv_nine_walk(const TvNineRequest *request)
{
    tv_reply_number(request->reply, g_strv_length(request->texts), 2);
    g_autofd int file = fcntl(request->files[0], F_DUPFD_CLOEXEC, 0);
    for (char **name = request->texts; *name && file >= 0; name++) {
        g_autofd int folder = file;
        file = openat(folder, *name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        const int fault = file < 0 ? errno : tv_reply_qid_of(request, file, "");
        if (fault)
            return fault;
    }
    return tv_share_keep(request->share, (uint32_t)request->numbers[0], g_steal_fd(&file));
}

/* fid */
int tv_nine_clunk(const TvNineRequest *request)
{
    g_tree_remove(request->share->fids, GUINT_TO_POINTER(request->fid));
    return 0;
}

static void reply_numbers(GByteArray *reply, const uint64_t *numbers, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        tv_reply_number(reply, numbers[i], size);
}

/* fid, what is wanted */
int tv_nine_getattr(const TvNineRequest *request)
{
    struct stat status;
    if (fstat(request->files[0], &status) < 0)
        return errno;
    const uint64_t narrow[] = {status.st_mode, request->share->uid, request->share->gid};
    /* The last four, for the time of birth and two versions, are not among the basic ones. */
    const uint64_t wide[15] = {
        status.st_nlink,        status.st_rdev,         status.st_size,
        (uint64_t)BLOCK_SIZE,   status.st_blocks,       status.st_atim.tv_sec,
        status.st_atim.tv_nsec, status.st_mtim.tv_sec,  status.st_mtim.tv_nsec,
        status.st_ctim.tv_sec,  status.st_ctim.tv_nsec,
    };
    tv_reply_number(request->reply, BASIC_ATTRIBUTES, 8);
    tv_reply_qid(request, &status);
    reply_numbers(request->reply, narrow, G_N_ELEMENTS(narrow), 4);
    reply_numbers(request->reply, wide, G_N_ELEMENTS(wide), 8);
    return 0;
}

/* fid */
int tv_nine_statfs(const TvNineRequest *request)
{
    struct statfs disk;
    if (fstatfs(request->files[0], &disk) < 0)
        return errno;
    const uint64_t counts[] = {disk.f_blocks, disk.f_bfree, disk.f_bavail,
                               disk.f_files,  disk.f_ffree, 0};
    tv_reply_number(request->reply, NINEP_MAGIC, 4);
    tv_reply_number(request->reply, disk.f_bsize, 4);
    reply_numbers(request->reply, counts, G_N_ELEMENTS(counts), 8);
    tv_reply_number(request->reply, disk.f_namelen, 4);
    return 0;
}

/* fid */
int tv_nine_readlink(const TvNineRequest *request)
{
    char target[PATH_MAX] = {0};
    if (readlinkat(request->files[0], "", target, sizeof target - 1) < 0)
        return errno;
    tv_reply_text(request->reply, target);
    return 0;
}

/* Makes room for the data's count, and returns how much data may follow. */
static size_t begin_data(const TvNineRequest *request)
{
    g_byte_array_set_size(request->reply, DATA_OFFSET);
    return MIN(request->numbers[1], request->share->message_max - DATA_OFFSET);
}

static int end_data(GByteArray *reply)
{
    const uint32_t count = GUINT32_TO_LE(reply->len - DATA_OFFSET);
    memcpy(reply->data + DATA_OFFSET - sizeof count, &count, sizeof count);
    return 0;
}

/* fid, offset, count */
int tv_nine_readdir(const TvNineRequest *request)
{
    g_autofd int fd = fcntl(request->files[0], F_DUPFD_CLOEXEC, 0);
    TV_AUTO_LISTING entries = tv_listing_open(&fd);
    if (!entries)
        return errno;
    seekdir(entries, (long)request->numbers[0]);
    const size_t end = DATA_OFFSET + begin_data(request);
    errno = 0;
    for (const struct dirent *entry = NULL; (entry = readdir(entries)); errno = 0) {
        if (request->reply->len + ENTRY_SIZE + strlen(entry->d_name) > end)
            break;
        tv_reply_qid(request, &(struct stat){.st_mode = DTTOIF(entry->d_type),
                                             .st_ino = entry->d_ino,
                                             .st_dev = request->share->device});
        tv_reply_number(request->reply, entry->d_off, 8);
        tv_reply_number(request->reply, entry->d_type, 1);
        tv_reply_text(request->reply, entry->d_name);
    }
    return errno ? errno : end_data(request->reply);
}

/* fid, offset, count */
int tv_nine_read(const TvNineRequest *request)
{
    GByteArray *reply = request->reply;
    const size_t wanted = begin_data(request);
    g_byte_array_set_size(reply, (guint)(DATA_OFFSET + wanted));
    const ssize_t count =
        pread(request->files[0], reply->data + DATA_OFFSET, wanted, (off_t)request->numbers[0]);
    if (count < 0)
        return errno;
    g_byte_array_set_size(reply, (guint)(DATA_OFFSET + count));
    return end_data(reply);
}

/* The request that it names has been answered already. */
int tv_nine_flush(G_GNUC_UNUSED const TvNineRequest *request)
{
    return 0;
}

/* The guest's kernel has settled a lock among its own processes before it asks. No lock is taken
 * on the host, where a guest could hold up the user's programs with it. */
int tv_nine_lock(const TvNineRequest *request)
{
    tv_reply_number(request->reply, LOCK_GRANTED, 1);
    return 0;
}

/* fid, type, start, length, process, client */
int tv_nine_getlock(const TvNineRequest *request)
{
    tv_reply_number(request->reply, LOCK_FREE, 1);
    reply_numbers(request->reply, &request->numbers[1], 2, 8);
    tv_reply_number(request->reply, request->numbers[3], 4);
    tv_reply_text(request->reply, "");
    return 0;
}
