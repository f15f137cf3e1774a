/* Sends what differs from the image as one OCI layer: a pax archive, with whiteouts. */
#include "guest/agent.h"
#include "guest/boot.h"
#include "guest/trust.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#define BLOCK 512
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define XATTR_BYTES_MAX 65536

/* The first name of a file that has several. */
typedef struct {
    dev_t device;
    ino_t inode;
    char path[];
} Linked;

typedef struct {
    TvJob *job;
    void *linked; /* a search tree of Linked */
    char path[PATH_MAX];
    /* The extended header of the entry at hand. */
    FILE *records;
    char *record_bytes;
    size_t record_size;
    char xattr_names[XATTR_BYTES_MAX], xattr_value[XATTR_BYTES_MAX];
    char chunk[TV_CHUNK_MAX];
    size_t filled;
} Export;

static bool cannot_read(const Export *export)
{
    return tv_fault(&export->job->fault, errno, "cannot read %s", export->path);
}

static bool flush(Export *export)
{
    TvMessage *chunk = tv_message_data(TV_LANE_BYTES, export->chunk, export->filled);
    export->filled = 0;
    return tv_flowing(tv_stream_put(export->job->stream, TV_WAIT_FOREVER, chunk),
                      &export->job->fault);
}

/* Adds bytes, and zeros up to the end of their last block. */
static bool put(Export *export, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += BLOCK) {
        if (export->filled == sizeof export->chunk && !flush(export))
            return false;
        char *block = memset(export->chunk + export->filled, 0, BLOCK);
        memcpy(block, bytes + done, size - done < BLOCK ? size - done : BLOCK);
        export->filled += BLOCK;
    }
    return true;
}

/* A record starts with its own length, digits included. */
static void add_record(const Export *export, const char *prefix, const char *key, const char *value,
                       size_t size)
{
    const size_t rest = strlen(" =\n") + strlen(prefix) + strlen(key) + size;
    size_t length = rest;
    while (length != rest + (size_t)snprintf(NULL, 0, "%zu", length))
        length++;
    fprintf(export->records, "%zu %s%s=", length, prefix, key);
    fwrite(value, 1, size, export->records);
    fputc('\n', export->records);
}

static void add_text(const Export *export, const char *key, const char *text)
{
    add_record(export, "", key, text, strlen(text));
}

static void add_number(const Export *export, const char *key, long long number)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", number);
    add_text(export, key, text);
}

static bool add_xattrs(Export *export, int fd)
{
    const ssize_t listed = flistxattr(fd, export->xattr_names, sizeof export->xattr_names);
    if (listed < 0)
        return errno == ENOTSUP || cannot_read(export);
    for (const char *name = export->xattr_names; name < export->xattr_names + listed;
         name += strlen(name) + 1) {
        const ssize_t size = fgetxattr(fd, name, export->xattr_value, sizeof export->xattr_value);
        if (size < 0)
            return cannot_read(export);
        add_record(export, "SCHILY.xattr.", name, export->xattr_value, (size_t)size);
    }
    return true;
}

/* The offsets are ustar's. What may not fit here is in the records. */
static bool put_block(Export *export, char type, const struct stat *status, size_t size)
{
    char block[BLOCK] = "entry";
    snprintf(block + 100, 8, "%07o", status->st_mode & 07777);
    snprintf(block + 124, 12, "%011o", (unsigned)size);
    block[156] = type;
    /* libarchive drops the record of a link's target if this field is empty. */
    block[157] = type == '1' || type == '2' ? '-' : '\0';
    memcpy(block + 257, "ustar", sizeof "ustar");
    memset(block + 263, '0', 2);
    snprintf(block + 329, 8, "%07o", major(status->st_rdev) & 07777);
    snprintf(block + 337, 8, "%07o", minor(status->st_rdev) & 03777777);
    memset(block + 148, ' ', 8);
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += (unsigned char)block[i];
    snprintf(block + 148, 7, "%06o", sum & 0777777);
    return put(export, block, BLOCK);
}

static bool put_header(Export *export, char type, const struct stat *status)
{
    add_text(export, "hdrcharset", "BINARY");
    add_text(export, "path", export->path);
    add_number(export, "uid", status->st_uid);
    add_number(export, "gid", status->st_gid);
    add_number(export, "mtime", status->st_mtime);
    add_number(export, "size", type == '0' ? status->st_size : 0);
    if (fflush(export->records) != 0 || ferror(export->records))
        return cannot_read(export);
    const size_t size = (size_t)ftell(export->records);
    rewind(export->records);
    return put_block(export, 'x', status, size) && put(export, export->record_bytes, size) &&
           put_block(export, type, status, 0);
}

static bool descend(Export *export, const char *prefix, const char *name)
{
    const size_t length = strlen(export->path);
    const size_t room = sizeof export->path - length;
    errno = ENAMETOOLONG;
    return (size_t)snprintf(export->path + length, room, "/%s%s", prefix, name) < room ||
           cannot_read(export);
}

static bool put_marker(Export *export, const char *prefix, const char *name)
{
    const size_t length = strlen(export->path);
    const bool sent = descend(export, prefix, name) && put_header(export, '0', &(struct stat){0});
    export->path[length] = '\0';
    return sent;
}

static int compare_linked(const void *left, const void *right)
{
    return memcmp(left, right, offsetof(Linked, path));
}

/* The name under which the file has gone out already, or NULL. */
static const char *earlier_name(Export *export, const struct stat *status)
{
    const size_t size = strlen(export->path) + 1;
    Linked *file = status->st_nlink > 1 ? malloc(sizeof *file + size) : NULL;
    if (!file)
        return NULL;
    *file = (Linked){status->st_dev, status->st_ino};
    memcpy(file->path, export->path, size);
    Linked *const *found = tsearch(file, &export->linked, compare_linked);
    if (found && *found == file)
        return NULL;
    free(file);
    return found ? (*found)->path : NULL;
}

static bool put_file(Export *export, int folder, const char *name, const struct stat *status)
{
    TV_AUTO_FD fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return cannot_read(export);
    if (!add_xattrs(export, fd) || !put_header(export, '0', status))
        return false;
    for (off_t left = status->st_size; left > 0;) {
        if (export->filled == sizeof export->chunk && !flush(export))
            return false;
        const size_t room = sizeof export->chunk - export->filled;
        const size_t size = left < (off_t)room ? (size_t)left : room;
        const size_t padding = -size % BLOCK;
        if (read(fd, export->chunk + export->filled, size) != (ssize_t)size)
            return tv_fault(&export->job->fault, 0, "%s shrank while it was read", export->path);
        memset(export->chunk + export->filled + size, 0, padding);
        export->filled += size + padding;
        left -= (off_t)size;
    }
    return true;
}

static bool put_link(Export *export, int folder, const char *name, const struct stat *status)
{
    char *target = export->xattr_value;
    const ssize_t size = readlinkat(folder, name, target, PATH_MAX);
    if (size < 0)
        return cannot_read(export);
    add_record(export, "", "linkpath", target, (size_t)size);
    return put_header(export, '2', status);
}

static bool put_children(Export *export, int folder);

static bool put_folder(Export *export, int parent, const char *name, const struct stat *status)
{
    TV_AUTO_FD fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return cannot_read(export);
    const bool renamed = fgetxattr(fd, "trusted.overlay.redirect", NULL, 0) >= 0;
    const bool opaque = renamed || fgetxattr(fd, "trusted.overlay.opaque", NULL, 0) >= 0;
    if (!add_xattrs(export, fd) || !put_header(export, '5', status) ||
        (opaque && !put_marker(export, OPAQUE, "")))
        return false;
    if (!renamed)
        return put_children(export, fd);
    /* A layer cannot say that a folder has moved, so all that it holds now goes out. */
    TV_AUTO_FD merged = open(export->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return merged >= 0 ? put_children(export, merged) : cannot_read(export);
}

static bool put_entry(Export *export, int folder, const char *name, const struct stat *status)
{
    const mode_t mode = status->st_mode;
    if (strncmp(name, WHITEOUT, strlen(WHITEOUT)) == 0)
        return tv_fault(&export->job->fault, 0,
                        "an image cannot hold %s, since " WHITEOUT " marks a deletion; rename it",
                        export->path);
    if (S_ISDIR(mode))
        return put_folder(export, folder, name, status);
    const char *earlier = earlier_name(export, status);
    if (earlier) {
        add_text(export, "linkpath", earlier);
        return put_header(export, '1', status);
    }
    if (S_ISREG(mode))
        return put_file(export, folder, name, status);
    if (S_ISLNK(mode))
        return put_link(export, folder, name, status);
    if (S_ISFIFO(mode))
        return put_header(export, '6', status);
    return put_header(export, S_ISCHR(mode) ? '3' : '4', status);
}

static bool put_child(Export *export, int folder, const char *name)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return cannot_read(export);
    /* The first is the overlay's own whiteout. A socket is nothing without its process. */
    if ((S_ISCHR(status.st_mode) && status.st_rdev == 0) || S_ISSOCK(status.st_mode))
        return put_marker(export, WHITEOUT, name);
    const size_t length = strlen(export->path);
    const bool sent = descend(export, "", name) && put_entry(export, folder, name, &status);
    export->path[length] = '\0';
    return sent;
}

static bool put_children(Export *export, int folder)
{
    DIR *listing = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!listing)
        return cannot_read(export);
    bool sent = true;
    for (const struct dirent *child = NULL; sent && (errno = 0, child = readdir(listing));)
        if (strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0)
            sent = put_child(export, folder, child->d_name);
    sent = sent && (errno == 0 || cannot_read(export));
    closedir(listing);
    return sent;
}

bool tv_serve_export(TvJob *job)
{
    static const char END[2 * BLOCK];
    Export *export = calloc(1, sizeof *export);
    if (!export ||
        !(export->records = open_memstream(&export->record_bytes, &export->record_size))) {
        free(export);
        return tv_fault(&job->fault, ENOMEM, "cannot export");
    }
    export->job = job;
    /* What a command left running must not change files while they are read. */
    tv_setting_write("/sys/fs/cgroup/work/cgroup.kill", "1");
    tv_trust_remove();
    const bool sent =
        put_children(export, tv_boot_changes()) && put(export, END, sizeof END) && flush(export);
    tdestroy(export->linked, free);
    fclose(export->records);
    free(export->record_bytes);
    free(export);
    return sent;
}
