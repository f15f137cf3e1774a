/* Mounts the host's shared folders. The kernel speaks 9p into a socket, and a stream carries it. */
#include "guest/user.h"
#include "wire/mount_relay.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

/* With cache=mmap, programs can map files for writing. Reads and writes still go straight to the
 * host, because its server gives every file the version 0. */
#define OPTIONS "trans=fd,version=9p2000.L,msize=262144,access=any,cache=mmap,noxattr,nodevmap"
#define FD_LINK_SIZE 32

typedef struct Mounted {
    struct Mounted *older;
    int root; /* finds the mount even when its server is gone, or a parent was renamed */
    bool made_point;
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

static bool attach(Attempt *attempt)
{
    const bool made_point = access(attempt->path, F_OK) < 0;
    if (!tv_user_make_folder(&attempt->user, attempt->path))
        return tv_fault(&attempt->fault, errno, "cannot make the folder %s", attempt->path);

    /* The server shows every file as belonging to the user in `aname`. */
    char options[256];
    snprintf(options, sizeof options, OPTIONS ",rfdno=%d,wfdno=%d,aname=%u:%u", attempt->socket,
             attempt->socket, attempt->user.uid, attempt->user.gid);
    const unsigned long flags = MS_NOSUID | MS_NODEV | (attempt->writable ? 0 : MS_RDONLY);
    Mounted *mounted = malloc(sizeof *mounted);
    if (!mounted || mount("toolvm", attempt->path, "9p", flags, options) < 0) {
        free(mounted);
        return tv_fault(&attempt->fault, errno, "cannot mount at %s", attempt->path);
    }
    const int root = open(attempt->path, O_PATH | O_CLOEXEC);
    pthread_mutex_lock(&lock);
    *mounted = (Mounted){newest, root, made_point};
    newest = mounted;
    pthread_mutex_unlock(&lock);
    return true;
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

static bool read_link(int folder, const char *name, char target[static PATH_MAX])
{
    const ssize_t length = readlinkat(folder, name, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
    return length > 0;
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

static bool find_point(const Mounted *mounted, char link[static FD_LINK_SIZE],
                       char point[static PATH_MAX])
{
    snprintf(link, FD_LINK_SIZE, "/proc/self/fd/%d", mounted->root);
    return read_link(AT_FDCWD, link, point);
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

static void detach_all(void)
{
    char link[FD_LINK_SIZE];
    char point[PATH_MAX];
    while (newest) {
        Mounted *mounted = newest;
        newest = mounted->older;
        if (find_point(mounted, link, point) && umount2(link, MNT_DETACH) == 0 && mounted->made_point)
            rmdir(point);
        close(mounted->root);
        free(mounted);
    }
}

bool tv_serve_unmount(TvJob *job)
{
    pthread_mutex_lock(&lock);
    if (tv_message_number(job->request, "dry_run", 0))
        tv_message_add_number(&job->result, "in_use", any_in_use());
    else
        detach_all();
    pthread_mutex_unlock(&lock);
    return true;
}
