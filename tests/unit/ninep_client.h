/* Plays the guest to a file server, which runs on a thread and with no jail to fall back on. */
#pragma once

#include "tree_peer.h"

#include <signal.h>

#include "fileserver/server.h"

enum {
    T_ERROR = 6,
    T_STATFS = 8,
    T_OPEN = 12,
    T_CREATE = 14,
    T_SYMLINK = 16,
    T_MKNOD = 18,
    T_READLINK = 22,
    T_GETATTR = 24,
    T_SETATTR = 26,
    T_READDIR = 40,
    T_FSYNC = 50,
    T_LOCK = 52,
    T_GETLOCK = 54,
    T_LINK = 70,
    T_MKDIR = 72,
    T_RENAMEAT = 74,
    T_UNLINKAT = 76,
    T_VERSION = 100,
    T_ATTACH = 104,
    T_FLUSH = 108,
    T_WALK = 110,
    T_READ = 116,
    T_WRITE = 118,
    T_CLUNK = 120,
};

enum {
    ROOT_FID = 0,
    NO_FID = -1,
    MESSAGE_SIZE = 8192,
    SET_MODE = 0x1,
    SET_OWNER = 0x6,
    SET_SIZE = 0x8,
    SET_MTIME = 0x120,
};

typedef struct {
    int socket, far_end;
    char *folder;
    TvMountMode mode;
    GThread *thread;
    int last_fid;
    GByteArray *reply; /* the last one, after its head */
} Guest;

static inline void put_number(GByteArray *message, uint64_t number, size_t size)
{
    const uint64_t little = GUINT64_TO_LE(number);
    g_byte_array_append(message, (const uint8_t *)&little, (guint)size);
}

/* Its length takes `size` bytes. */
static inline void put_text(GByteArray *message, const char *text, size_t size)
{
    put_number(message, strlen(text), size);
    g_byte_array_append(message, (const uint8_t *)text, (guint)strlen(text));
}

static inline uint64_t reply_number(const Guest *guest, size_t offset, size_t size)
{
    uint64_t little = 0;
    assert_true(offset + size <= guest->reply->len);
    memcpy(&little, guest->reply->data + offset, size);
    return GUINT64_FROM_LE(little);
}

static inline char *reply_text(const Guest *guest, size_t offset, size_t size)
{
    const size_t length = reply_number(guest, offset, size);
    assert_true(offset + size + length <= guest->reply->len);
    return g_strndup((const char *)guest->reply->data + offset + size, length);
}

/* Returns the errno value that the server answers with, or 0. */
static inline int exchange(Guest *guest, int type, const GByteArray *fields)
{
    const uint16_t tag = (uint16_t)(fields->len * 257U);
    g_autoptr(GByteArray) request = g_byte_array_new();
    put_number(request, 7 + fields->len, 4);
    put_number(request, (uint64_t)type, 1);
    put_number(request, tag, 2);
    g_byte_array_append(request, fields->data, fields->len);
    assert_true(tv_file_write(guest->socket, request->data, request->len));

    g_byte_array_set_size(guest->reply, 7);
    assert_int_equal(recv(guest->socket, guest->reply->data, 7, MSG_WAITALL), 7);
    const size_t size = reply_number(guest, 0, 4) - 7;
    const int answer = (int)reply_number(guest, 4, 1);
    assert_int_equal(reply_number(guest, 5, 2), tag);
    assert_true(size + 7 <= TV_NINEP_MESSAGE_MAX);
    g_byte_array_set_size(guest->reply, (guint)size);
    if (size > 0)
        assert_int_equal(recv(guest->socket, guest->reply->data, size, MSG_WAITALL), size);
    if (answer == T_ERROR + 1)
        return (int)reply_number(guest, 0, 4);
    assert_int_equal(answer, type + 1);
    return 0;
}

/* In `layout`, a digit is an int sent in that many bytes, t is text and d is data. */
static inline int ask(Guest *guest, int type, const char *layout, ...)
{
    g_autoptr(GByteArray) fields = g_byte_array_new();
    va_list values;
    va_start(values, layout);
    for (; *layout; layout++) {
        if (g_ascii_isdigit(*layout))
            put_number(fields, (uint64_t)va_arg(values, int), (size_t)(*layout - '0'));
        else
            put_text(fields, va_arg(values, const char *), *layout == 'd' ? 4 : 2);
    }
    va_end(values);
    return exchange(guest, type, fields);
}

static inline void *serve(void *data)
{
    Guest *guest = data;
    GError *error = NULL;
    tv_file_server_run(guest->far_end, guest->folder, guest->mode, &error);
    shutdown(guest->far_end, SHUT_RDWR);
    return error;
}

/* Starts a server on ./share. */
static inline Guest *guest_connect(TvMountMode mode)
{
    int ends[2];
    signal(SIGPIPE, SIG_IGN);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    g_autofree char *here = realpath(".", NULL);
    Guest *guest = g_new(Guest, 1);
    *guest = (Guest){ends[0], ends[1], g_canonicalize_filename("share", here), mode,
                     .reply = g_byte_array_new()};
    guest->thread = g_thread_new("server", serve, guest);
    return guest;
}

static inline void attach(Guest *guest)
{
    assert_int_equal(ask(guest, T_ATTACH, "44tt4", ROOT_FID, NO_FID, "", "1000:100", 0), 0);
}

static inline Guest *guest_mount(TvMountMode mode)
{
    Guest *guest = guest_connect(mode);
    assert_int_equal(ask(guest, T_VERSION, "4t", MESSAGE_SIZE, "9P2000.L"), 0);
    attach(guest);
    return guest;
}

/* Waits for the server's end, and returns its error. */
static inline GError *guest_hang_up(Guest *guest)
{
    shutdown(guest->socket, SHUT_WR);
    return guest->thread ? g_thread_join(g_steal_pointer(&guest->thread)) : NULL;
}

static inline void guest_free(Guest *guest)
{
    assert_null(guest_hang_up(guest));
    close(guest->socket);
    close(guest->far_end);
    g_byte_array_unref(guest->reply);
    g_free(guest->folder);
    g_free(guest);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Guest, guest_free)

/* Gives the next fid to the path, or returns why not. */
static inline int try_walk(Guest *guest, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_autoptr(GByteArray) fields = g_byte_array_new();
    put_number(fields, ROOT_FID, 4);
    put_number(fields, (uint64_t)++guest->last_fid, 4);
    put_number(fields, g_strv_length(names), 2);
    for (char **name = names; *name; name++)
        put_text(fields, *name, 2);
    return exchange(guest, T_WALK, fields);
}

static inline int fid_of(Guest *guest, const char *path)
{
    const int fault = try_walk(guest, path);
    if (fault)
        fail_msg("cannot walk to %s: %s", path, g_strerror(fault));
    return guest->last_fid;
}

static inline const char *name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline int parent_of(Guest *guest, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    return fid_of(guest, g_str_equal(parent, ".") ? "" : parent);
}

static inline char *read_whole(Guest *guest, const char *path)
{
    const int fid = fid_of(guest, path);
    assert_int_equal(ask(guest, T_OPEN, "44", fid, O_RDONLY), 0);
    assert_int_equal(ask(guest, T_READ, "484", fid, 0, MESSAGE_SIZE), 0);
    return reply_text(guest, 0, 4);
}

/* These return an errno value, or 0. */

static inline int try_write(Guest *guest, const char *path, int flags, const char *text)
{
    const int fid = fid_of(guest, path);
    const int fault = ask(guest, T_OPEN, "44", fid, flags);
    return fault ? fault : ask(guest, T_WRITE, "48d", fid, 0, text);
}

static inline int try_create(Guest *guest, const char *path, int flags, int mode)
{
    return ask(guest, T_CREATE, "4t444", parent_of(guest, path), name_of(path), flags, mode, 0);
}

static inline int try_mkdir(Guest *guest, const char *path, int mode)
{
    return ask(guest, T_MKDIR, "4t44", parent_of(guest, path), name_of(path), mode, 0);
}

static inline int try_symlink(Guest *guest, const char *path, const char *target)
{
    return ask(guest, T_SYMLINK, "4tt4", parent_of(guest, path), name_of(path), target, 0);
}

static inline int try_link(Guest *guest, const char *from, const char *to)
{
    const int file = fid_of(guest, from);
    return ask(guest, T_LINK, "44t", parent_of(guest, to), file, name_of(to));
}

static inline int try_rename(Guest *guest, const char *from, const char *to)
{
    const int old_folder = parent_of(guest, from);
    return ask(guest, T_RENAMEAT, "4t4t", old_folder, name_of(from), parent_of(guest, to),
               name_of(to));
}

static inline int try_remove(Guest *guest, const char *path, int flags)
{
    return ask(guest, T_UNLINKAT, "4t4", parent_of(guest, path), name_of(path), flags);
}

/* `value` stands for the mode, the owner, the size and the time alike. */
static inline int try_set(Guest *guest, const char *path, int what, int value)
{
    return ask(guest, T_SETATTR, "4444488888", fid_of(guest, path), what, value, value, value,
               value, 0, 0, value, 0);
}

/* All that a change to these paths would show in. */
static inline char *state_of(const char *paths)
{
    g_autofree char *script = g_strdup_printf(
        "find %s -printf '%%p %%y %%m %%U %%n %%s %%T@ %%C@ %%l\\n' -type f -exec cksum {} \\;",
        paths);
    return shell_output(script);
}
