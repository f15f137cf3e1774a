/* The requests that may change the folder. Each comment lists a request's fields.
 *
 * The jail holds a read-only folder read-only, but not a disk that the host mounts in it later. So
 * these refuse as well. */
#include "fileserver/request.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>

/* No set-id bit reaches the host. */
#define MODE_BITS (ACCESSPERMS | S_ISVTX)

/* What a guest must leave of the host's disk: this much, or of a small disk this share. */
#define SPARE_BYTES (UINT64_C(256) * 1024 * 1024)
#define SPARE_FILES 4096
#define SPARE_SHARE 20

/* The protocol's own numbers. */
enum {
    OPEN_ACCESS = 03,
    OPEN_EXCLUSIVE = 0200,
    OPEN_TRUNCATE = 01000,
    OPEN_APPEND = 02000
};
enum {
    UNLINK_FOLDER = 0x200
};
enum {
    SET_MODE = 0x1,
    SET_SIZE = 0x8,
    SET_ATIME = 0x10,
    SET_MTIME = 0x20,
    GIVEN_ATIME = 0x80,
    GIVEN_MTIME = 0x100,
};

/* The kernel is asked each time, since the host may have renamed the file. */
static char *path_of(int file)
{
    g_autofree char *link = tv_share_link(file);
    return g_file_read_link(link, NULL);
}

/* Whether a file may change or, with a name, whether that entry of a folder may come or go. */
static bool may_change(const TvNineRequest *request, int file, const char *name)
{
    const TvProtected *protected = request->share->protected;
    if (!protected)
        return request->share->writable;
    g_autofree char *place = path_of(file);
    if (!place)
        return false;
    g_autofree char *path = g_build_filename(place, name, NULL);
    return !tv_protected_covers(protected, path) && !(name && tv_protected_pins(protected, path));
}

/* The search at the next mount must get through a folder to see where the links in it lead. */
static bool hides_protected(const TvNineRequest *request, mode_t new_mode)
{
    const TvProtected *protected = request->share->protected;
    if (!protected || (new_mode & S_IRUSR && new_mode & S_IXUSR))
        return false;
    g_autofree char *path = path_of(request->files[0]);
    return !path || tv_protected_pins(protected, path);
}

static bool has_room(int file)
{
    struct statvfs disk;
    return fstatvfs(file, &disk) == 0 &&
           disk.f_bavail * disk.f_frsize >=
               MIN(SPARE_BYTES, disk.f_blocks * disk.f_frsize / SPARE_SHARE) &&
           disk.f_favail >= MIN(SPARE_FILES, disk.f_files / SPARE_SHARE);
}

/* Why the request's first file may not grow, or gain an entry of this name; else 0. */
static int refuse_growth(const TvNineRequest *request, const char *name)
{
    if (!may_change(request, request->files[0], name))
        return EROFS;
    return has_room(request->files[0]) ? 0 : ENOSPC;
}

static int open_flags(uint64_t given)
{
    return (int)(given & OPEN_ACCESS) | (given & OPEN_TRUNCATE ? O_TRUNC : 0) |
           (given & OPEN_APPEND ? O_APPEND : 0) | O_CLOEXEC;
}

/* Makes the request's fid an open one. A device or a pipe of the host is never opened. */
static int open_file(const TvNineRequest *request, int file, int flags)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return errno;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return EPERM;
    if (flags & (O_ACCMODE | O_TRUNC) && !may_change(request, file, NULL))
        return EROFS;
    tv_reply_qid(request, &status);
    tv_reply_number(request->reply, 0, 4);
    g_autofree char *link = tv_share_link(file);
    return tv_share_keep(request->share, request->fid, open(link, flags));
}

/* fid, flags */
int tv_nine_open(const TvNineRequest *request)
{
    return open_file(request, request->files[0], open_flags(request->numbers[0]));
}

/* folder's fid, which becomes the file's; name, flags, mode, group */
int tv_nine_create(const TvNineRequest *request)
{
    const int folder = request->files[0];
    const char *name = request->texts[0];
    const int refusal = refuse_growth(request, name);
    if (refusal)
        return refusal;
    const int flags = open_flags(request->numbers[0]);
    g_autofd int file =
        openat(folder, name, flags | O_CREAT | O_EXCL, (mode_t)request->numbers[1] & MODE_BITS);
    if (file < 0 && errno == EEXIST && !(request->numbers[0] & OPEN_EXCLUSIVE)) {
        file = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        return file < 0 ? errno : open_file(request, file, flags);
    }
    const int fault = file < 0 ? errno : tv_reply_qid_of(request, file, "");
    tv_reply_number(request->reply, 0, 4);
    return fault ? fault : tv_share_keep(request->share, request->fid, g_steal_fd(&file));
}

/* fid, offset, data */
int tv_nine_write(const TvNineRequest *request)
{
    const int refusal = refuse_growth(request, NULL);
    if (refusal)
        return refusal;
    const ssize_t count =
        pwrite(request->files[0], request->data, request->numbers[1], (off_t)request->numbers[0]);
    if (count < 0)
        return errno;
    tv_reply_number(request->reply, (uint64_t)count, 4);
    return 0;
}

/* fid, whether the data alone will do */
int tv_nine_fsync(const TvNineRequest *request)
{
    return fsync(request->files[0]) < 0 ? errno : 0;
}

static struct timespec time_to_set(bool set, bool given, const uint64_t *numbers)
{
    if (set && given)
        return (struct timespec){(time_t)numbers[0], (long)numbers[1]};
    return (struct timespec){.tv_nsec = set ? UTIME_NOW : UTIME_OMIT};
}

/* fid, what to set, mode, owner, group, size, and two times. A new owner is accepted and not kept,
 * so that programs that restore owners work. */
int tv_nine_setattr(const TvNineRequest *request)
{
    const int file = request->files[0];
    const uint64_t set = request->numbers[0];
    struct stat status;
    if (fstat(file, &status) < 0)
        return errno;
    const mode_t mode = (mode_t)request->numbers[1];
    if (!may_change(request, file, NULL) || (set & SET_MODE && hides_protected(request, mode)))
        return EROFS;
    if (set & (SET_MODE | SET_SIZE) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return EPERM;

    g_autofree char *link = tv_share_link(file);
    const mode_t kept = S_ISDIR(status.st_mode) ? status.st_mode & S_ISGID : 0;
    if (set & SET_MODE && chmod(link, mode & (MODE_BITS | kept)) < 0)
        return errno;
    /* An open file may have a mode that forbids opening it again. */
    const off_t size = (off_t)request->numbers[4];
    if (set & SET_SIZE && ftruncate(file, size) < 0 && truncate(link, size) < 0)
        return errno;
    const struct timespec times[] = {
        time_to_set(set & SET_ATIME, set & GIVEN_ATIME, &request->numbers[5]),
        time_to_set(set & SET_MTIME, set & GIVEN_MTIME, &request->numbers[7]),
    };
    /* Truncating has set the time, which only the file's owner could do here. */
    const bool timed = set & SET_SIZE && !(set & (GIVEN_ATIME | GIVEN_MTIME));
    return !timed && utimensat(AT_FDCWD, link, times, 0) < 0 ? errno : 0;
}

/* folder's fid, name, mode, group */
int tv_nine_mkdir(const TvNineRequest *request)
{
    const int refusal = refuse_growth(request, request->texts[0]);
    if (refusal)
        return refusal;
    if (mkdirat(request->files[0], request->texts[0], (mode_t)request->numbers[0] & MODE_BITS) < 0)
        return errno;
    return tv_reply_qid_of(request, request->files[0], request->texts[0]);
}

/* folder's fid, name, target, group */
int tv_nine_symlink(const TvNineRequest *request)
{
    const int refusal = refuse_growth(request, request->texts[0]);
    if (refusal)
        return refusal;
    if (symlinkat(request->texts[1], request->files[0], request->texts[0]) < 0)
        return errno;
    return tv_reply_qid_of(request, request->files[0], request->texts[0]);
}

/* folder's fid, file's fid, name. A second name would be a way around a file's protection. */
int tv_nine_link(const TvNineRequest *request)
{
    const int folder = request->files[0];
    const int file = request->files[1];
    const int refusal =
        may_change(request, file, NULL) ? refuse_growth(request, request->texts[0]) : EROFS;
    if (refusal)
        return refusal;
    g_autofree char *link = tv_share_link(file);
    return linkat(AT_FDCWD, link, folder, request->texts[0], AT_SYMLINK_FOLLOW) < 0 ? errno : 0;
}

/* No device, pipe or socket is left on the host. */
int tv_nine_mknod(G_GNUC_UNUSED const TvNineRequest *request)
{
    return EPERM;
}

/* old folder's fid and name, new folder's fid and name */
int tv_nine_renameat(const TvNineRequest *request)
{
    const int *folders = request->files;
    char **names = request->texts;
    if (!may_change(request, folders[0], names[0]) || !may_change(request, folders[1], names[1]))
        return EROFS;
    return renameat(folders[0], names[0], folders[1], names[1]) < 0 ? errno : 0;
}

/* folder's fid, name, flags */
int tv_nine_unlinkat(const TvNineRequest *request)
{
    if (!may_change(request, request->files[0], request->texts[0]))
        return EROFS;
    const int flags = request->numbers[0] & UNLINK_FOLDER ? AT_REMOVEDIR : 0;
    return unlinkat(request->files[0], request->texts[0], flags) < 0 ? errno : 0;
}
