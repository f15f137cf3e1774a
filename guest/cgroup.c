/* Each command's cgroup, and the limits above them all. */
#include "guest/cgroup.h"

#include "guest/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WORK "/sys/fs/cgroup/work"
#define MIB (INT64_C(1024) * 1024)

typedef struct Leftover {
    struct Leftover *next;
    TvCgroup group;
} Leftover;

static pthread_mutex_t leftovers_lock = PTHREAD_MUTEX_INITIALIZER;
static Leftover *leftovers;

/* Kept open, since they are read for every command. */
static int memory_events = -1;
static int process_events = -1;

static int64_t read_count(int fd, const char *label)
{
    char text[512] = {0};
    const char *found = pread(fd, text, sizeof text - 1, 0) > 0 ? strstr(text, label) : NULL;
    return found ? strtoll(found + strlen(label), NULL, 10) : 0;
}

static bool write_number(const char *path, int64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    return tv_setting_write(path, digits);
}

bool tv_cgroup_prepare(TvFault *fault)
{
    TV_AUTO_FD memory = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    const int64_t available = read_count(memory, "MemAvailable:") * 1024;
    const int64_t for_agent = 8 * MIB + available / 64;
    /* About 900 at 512 MiB: a fork bomb meets this limit before the other. */
    const int64_t processes = available / (MIB / 2);

    const bool done =
        tv_setting_write("/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids +cpu") &&
        mkdir(WORK, 0755) == 0 && write_number(WORK "/memory.max", available - for_agent) &&
        write_number(WORK "/pids.max", processes) &&
        (memory_events = open(WORK "/memory.events", O_RDONLY | O_CLOEXEC)) >= 0 &&
        (process_events = open(WORK "/pids.events", O_RDONLY | O_CLOEXEC)) >= 0;
    return done || tv_fault(fault, errno, "cannot set up cgroups");
}

bool tv_cgroup_make(TvCgroup *group, TvFault *fault)
{
    static atomic_uint made;
    snprintf(group->path, sizeof group->path, WORK "/%u", ++made);
    char members[sizeof group->path + 16];
    snprintf(members, sizeof members, "%s/cgroup.procs", group->path);
    if (mkdir(group->path, 0755) < 0 || (group->members = open(members, O_WRONLY | O_CLOEXEC)) < 0)
        return tv_fault(fault, errno, "cannot make a cgroup");
    group->memory_kills = read_count(memory_events, "oom_kill ");
    group->refused_forks = read_count(process_events, "max ");
    return true;
}

void tv_cgroup_kill(const TvCgroup *group)
{
    char path[sizeof group->path + 16];
    snprintf(path, sizeof path, "%s/cgroup.kill", group->path);
    tv_setting_write(path, "1");
}

const char *tv_cgroup_limit_met(const TvCgroup *group)
{
    if (read_count(process_events, "max ") > group->refused_forks)
        return "processes";
    if (read_count(memory_events, "oom_kill ") > group->memory_kills)
        return "memory";
    struct statvfs disk;
    if (statvfs("/", &disk) == 0 && (disk.f_bavail * disk.f_frsize < 2 * MIB || !disk.f_ffree))
        return "disk";
    return NULL;
}

int64_t tv_cgroup_total(const char *file, const char *label)
{
    char path[64];
    snprintf(path, sizeof path, WORK "/%s", file);
    TV_AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    return read_count(fd, label);
}

static bool removed(const TvCgroup *group)
{
    return rmdir(group->path) == 0 || errno == ENOENT;
}

void tv_cgroup_release(TvCgroup *group)
{
    tv_fd_clear(&group->members);
    pthread_mutex_lock(&leftovers_lock);
    Leftover *leftover = removed(group) ? NULL : malloc(sizeof *leftover);
    if (leftover) {
        *leftover = (Leftover){leftovers, *group};
        leftovers = leftover;
    }
    pthread_mutex_unlock(&leftovers_lock);
}

void tv_cgroup_sweep(void)
{
    pthread_mutex_lock(&leftovers_lock);
    for (Leftover **link = &leftovers; *link;) {
        Leftover *leftover = *link;
        if (removed(&leftover->group)) {
            *link = leftover->next;
            free(leftover);
        } else {
            link = &leftover->next;
        }
    }
    pthread_mutex_unlock(&leftovers_lock);
}
