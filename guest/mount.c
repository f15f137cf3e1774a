/* Mounts the host's shared folders. The kernel speaks 9p into a socket, and a stream carries it. */
#include "guest/user.h"
#include "wire/mount_relay.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FD_LINK_SIZE 32
#define NUMBERS_SIZE 32
/* MOVE_MOUNT_BENEATH, which is newer than some hosts' headers. */
#define BENEATH 0x200

typedef struct Mounted {
    struct Mounted *older;
    int root; /* finds the mount even when its server is gone, or a parent was renamed */
    bool made_point;
    char path[]; /* as it was asked for */
} Mounted;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Mounted *newest;

typedef struct {
    TvUser user;
    const char *path;
    bool writable;
    int socket; /* the kernel's end */
    int done;   /* closed when the attempt is over */
    bool succeeded;
    TvFault fault;
} Attempt;

/* A mount that has no place yet, or -1. */
static int open_root(const Attempt *attempt)
{
    char socket[NUMBERS_SIZE];
    char owner[NUMBERS_SIZE];
    snprintf(socket, sizeof socket, "%d", attempt->socket);
    snprintf(owner, sizeof owner, "%u:%u", attempt->user.uid, attempt->user.gid);
    const char *const options[][2] = {
        {"source", "toolvm"},
        {"trans", "fd"},
        {"rfdno", socket},
        {"wfdno", socket},
        {"version", "9p2000.L"},
        {"msize", "262144"},
        {"access", "any"},
        /* The server shows every file as belonging to this user. */
        {"aname", owner},
        /* Lets programs map files for writing. Reads and writes still go straight to the host,
         * because its server gives every file the version 0. */
        {"cache", "mmap"},
        {"noxattr"},
        {"nodevmap"},
    };
    TV_AUTO_FD context = (int)syscall(SYS_fsopen, "9p", FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (syscall(SYS_fsconfig, context, options[i][1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG,
                    options[i][0], options[i][1], 0) < 0)
            return -1;
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    const int flags =
        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (attempt->writable ? 0 : MOUNT_ATTR_RDONLY);
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, flags);
}

static bool read_link(int folder, const char *name, char target[static PATH_MAX])
{
    const ssize_t length = readlinkat(folder, name, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

static bool find_point(const Mounted *mounted, char link[static FD_LINK_SIZE],
                       char point[static PATH_MAX])
{
    snprintf(link, FD_LINK_SIZE, "/proc/self/fd/%d", mounted->root);
    return read_link(AT_FDCWD, link, point);
}

/* Takes it out of the list, too. */
static void detach(Mounted **entry)
{
    Mounted *mounted = *entry;
    *entry = mounted->older;
    char link[FD_LINK_SIZE];
    char point[PATH_MAX];
    if (find_point(mounted, link, point) && umount2(link, MNT_DETACH) == 0 && mounted->made_point)
        rmdir(point);
    close(mounted->root);
    free(mounted);
}

/* A restored guest still has the dead mount of the VM that it was saved from. The new one slides in
 * beneath it, so that no running process writes to the bare folder in between. */
static bool take_over(Mounted *fresh)
{
    Mounted **entry = &newest;
    while (*entry && strcmp((*entry)->path, fresh->path) != 0)
        entry = &(*entry)->older;
    if (!*entry)
        return false;
    const bool placed = syscall(SYS_move_mount, fresh->root, "", (*entry)->root, "",
                                MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH | BENEATH) == 0;
    fresh->made_point = (*entry)->made_point;
    (*entry)->made_point = false;
    detach(entry);
    return placed;
}

static bool place(Mounted *fresh, Attempt *attempt)
{
    if (take_over(fresh))
        return true;
    fresh->made_point = access(fresh->path, F_OK) < 0;
    if (!tv_user_make_folder(&attempt->user, fresh->path))
        return tv_fault(&attempt->fault, errno, "cannot make that folder in the sandbox");
    if (syscall(SYS_move_mount, fresh->root, "", AT_FDCWD, fresh->path,
                MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) == 0)
        return true;
    if (errno == EINVAL)
        return tv_fault(&attempt->fault, 0, "the sandbox has a file there; choose another path");
    return tv_fault(&attempt->fault, errno, "the sandbox cannot use that path");
}

static bool attach(Attempt *attempt)
{
    const size_t path_size = strlen(attempt->path) + 1;
    Mounted *fresh = malloc(sizeof *fresh + path_size);
    if (!fresh || (fresh->root = open_root(attempt)) < 0) {
        free(fresh);
        return tv_fault(&attempt->fault, errno, "the sandbox's kernel refused it");
    }
    memcpy(fresh->path, attempt->path, path_size);

    pthread_mutex_lock(&lock);
    const bool placed = place(fresh, attempt);
    if (placed) {
        fresh->older = newest;
        newest = fresh;
    } else {
        close(fresh->root);
        free(fresh);
    }
    pthread_mutex_unlock(&lock);
    return placed;
}

/* On a thread of its own, since mounting waits for answers that the job's thread relays. */
static void *run_attempt(void *data)
{
    Attempt *attempt = data;
    attempt->succeeded = attach(attempt);
    tv_fd_clear(&attempt->done);
    return NULL;
}

static bool relay_while_mounting(TvJob *job, TvMountRelay *relay, Attempt *attempt)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return tv_fault(&job->fault, errno, "cannot make a pipe");
    TV_AUTO_FD over = ends[0];
    attempt->done = ends[1];
    pthread_t thread;
    const int refusal = pthread_create(&thread, NULL, run_attempt, attempt);
    if (refusal) {
        tv_fd_clear(&attempt->done);
        return tv_fault(&job->fault, refusal, "cannot start a thread");
    }
    if (tv_mount_relay_run(relay, &(TvWait){.cancel_fd = over}) != TV_FLOW_CANCELLED)
        shutdown(relay->socket, SHUT_RDWR);
    pthread_join(thread, NULL);
    job->fault = attempt->fault;
    return attempt->succeeded;
}

bool tv_serve_mount(TvJob *job)
{
    Attempt attempt = {.writable = tv_message_number(job->request, "writable", 0)};
    if (!tv_job_text(job, "path", &attempt.path) || !tv_user_of(job, &attempt.user))
        return false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return tv_fault(&job->fault, errno, "cannot make a socket");
    TvMountRelay relay = {.stream = job->stream, .socket = ends[0]};
    attempt.socket = ends[1];

    const bool mounted = relay_while_mounting(job, &relay, &attempt);
    tv_fd_clear(&attempt.socket);
    if (mounted) {
        tv_stream_send(job->stream, tv_message_new(TV_FRAME_CONTROL, 0));
        tv_mount_relay_run(&relay, TV_WAIT_FOREVER);
    }
    /* From here on, whatever is open in the mount fails at once instead of waiting. */
    shutdown(relay.socket, SHUT_RDWR);
    tv_fd_clear(&relay.socket);
    tv_message_clear(&relay.pending);
    return mounted;
}

static bool leads_into(int folder, const char *name, const char *point)
{
    char target[PATH_MAX];
    const size_t length = strlen(point);
    return read_link(folder, name, target) && strncmp(target, point, length) == 0 &&
           (target[length] == '\0' || target[length] == '/');
}

typedef bool EntryTest(int folder, const char *name, const char *point);

static bool any_entry(int parent, const char *path, EntryTest *test, const char *point)
{
    const int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return false;
    bool found = false;
    for (const struct dirent *entry = NULL; !found && (entry = readdir(entries));)
        found = test(fd, entry->d_name, point);
    closedir(entries);
    return found;
}

/* Process 1 is the agent, which holds each mount's root. */
static bool process_uses(int proc, const char *name, const char *point)
{
    if (strtol(name, NULL, 10) <= 1)
        return false;
    TV_AUTO_FD process = openat(proc, name, O_PATH | O_CLOEXEC);
    return leads_into(process, "cwd", point) || any_entry(process, "fd", leads_into, point) ||
           any_entry(process, "map_files", leads_into, point);
}

static bool any_in_use(void)
{
    char link[FD_LINK_SIZE];
    char point[PATH_MAX];
    for (const Mounted *mounted = newest; mounted; mounted = mounted->older)
        if (find_point(mounted, link, point) && any_entry(AT_FDCWD, "/proc", process_uses, point))
            return true;
    return false;
}

static bool is_kept(const TvMessage *request, const char *path)
{
    const char *kept = tv_message_text(request, "keep");
    while (kept && strcmp(kept, path) != 0)
        kept = tv_message_next(request, "keep", kept);
    return kept != NULL;
}

static void detach_unwanted(const TvMessage *request)
{
    for (Mounted **entry = &newest; *entry;) {
        if (is_kept(request, (*entry)->path))
            entry = &(*entry)->older;
        else
            detach(entry);
    }
}

bool tv_serve_unmount(TvJob *job)
{
    pthread_mutex_lock(&lock);
    if (tv_message_number(job->request, "dry_run", 0))
        tv_message_add_number(&job->result, "in_use", any_in_use());
    else
        detach_unwanted(job->request);
    pthread_mutex_unlock(&lock);
    return true;
}
