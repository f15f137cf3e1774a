/* From the kernel's hand-over to a root file system that is ready for work. */
#include "guest/boot.h"

#include "guest/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HOST_NAME "sandbox"
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
} Mount;

static const Mount SYSTEM_MOUNTS[] = {
    {"dev", "/dev", "devtmpfs", MS_NOSUID, "mode=755"},
    {"proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL},
    {"sys", "/sys", "sysfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL},
    {"cgroup", "/sys/fs/cgroup", "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC, "favordynmods"},
    {"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"},
    {"run", "/run/toolvm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"},
};

static int changes = -1;

int tv_boot_changes(void)
{
    return changes;
}

bool tv_setting_write(const char *path, const char *value)
{
    TV_AUTO_FD fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && tv_fd_write(fd, value, strlen(value));
}

/* Puts a folder in place of nothing, a file or a dangling link. True if it made one. */
static bool claim_folder(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return false;
    unlink(path);
    return mkdir(path, 0755) == 0;
}

static bool attach(const Mount *what, TvFault *fault)
{
    claim_folder(what->target);
    return mount(what->source, what->target, what->type, what->flags, what->options) == 0 ||
           tv_fault(fault, errno, "cannot mount %s", what->target);
}

static bool load_module(const char *path, TvFault *fault)
{
    TV_AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    /* ENODEV comes from a module for a CPU feature that this one lacks. */
    if (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != ENODEV)
        return tv_fault(fault, errno, "cannot load %s", path);
    unlink(path);
    return true;
}

static bool load_modules(TvFault *fault)
{
    glob_t modules = {0};
    glob("/modules/*", 0, NULL, &modules);
    bool loaded = true;
    for (size_t i = 0; loaded && i < modules.gl_pathc; i++)
        loaded = load_module(modules.gl_pathv[i], fault);
    globfree(&modules);
    return loaded;
}

static bool is_read_only(const char *device)
{
    TV_AUTO_FD fd = open(device, O_RDONLY | O_CLOEXEC);
    int read_only = 0;
    return ioctl(fd, BLKROGET, &read_only) == 0 && read_only;
}

static bool enter_root(TvFault *fault)
{
    const bool image_first = is_read_only("/dev/vda");
    const Mount image = {image_first ? "/dev/vda" : "/dev/vdb", "/image", "squashfs", MS_RDONLY};
    const Mount scratch = {image_first ? "/dev/vdb" : "/dev/vda", "/scratch", "ext4", MS_NOATIME,
                           "noinit_itable"};
    const Mount root = {"root", "/new", "overlay", MS_NOATIME,
                        "lowerdir=/image,upperdir=/scratch/upper,workdir=/scratch/work,"
                        "redirect_dir=on"};
    if (!attach(&image, fault) || !attach(&scratch, fault))
        return false;
    mkdir("/scratch/upper", 0755);
    mkdir("/scratch/work", 0755);
    changes = open("/scratch/upper", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!attach(&root, fault))
        return false;
    if (chdir("/new") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return tv_fault(fault, errno, "cannot enter the root");
    return true;
}

static bool raise_loopback(void)
{
    TV_AUTO_FD fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return ioctl(fd, SIOCSIFFLAGS, &request) == 0;
}

/* Container images leave this file to whoever runs them. One that cannot take it still boots. */
static void name_loopback(void)
{
    static const char HOSTS[] = "127.0.0.1 localhost\n127.0.1.1 " HOST_NAME "\n::1 localhost\n";
    struct stat status;
    if (stat("/etc/hosts", &status) == 0 && status.st_size > 0)
        return;
    mkdir("/etc", 0755);
    TV_AUTO_FD fd = open("/etc/hosts", O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0644);
    tv_fd_write(fd, HOSTS, strlen(HOSTS));
}

static bool furnish(TvFault *fault)
{
    claim_folder("/run");
    for (size_t i = 0; i < COUNT(SYSTEM_MOUNTS); i++)
        if (!attach(&SYSTEM_MOUNTS[i], fault))
            return false;
    if (claim_folder("/tmp"))
        chmod("/tmp", 01777);
    name_loopback();

    const struct rlimit files = {65536, 1048576};
    const bool done = symlink("/proc/self/fd", "/dev/fd") == 0 &&
                      symlink("fd/0", "/dev/stdin") == 0 && symlink("fd/1", "/dev/stdout") == 0 &&
                      symlink("fd/2", "/dev/stderr") == 0 &&
                      sethostname(HOST_NAME, strlen(HOST_NAME)) == 0 && raise_loopback() &&
                      setrlimit(RLIMIT_NOFILE, &files) == 0 &&
                      tv_setting_write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") &&
                      tv_setting_write("/proc/sys/vm/compaction_proactiveness", "0");
    return done || tv_fault(fault, errno, "cannot set up the system");
}

/* The port appears, and then learns that the host is there, a moment after its driver loads. */
static int open_port(void)
{
    for (;; usleep(1000)) {
        glob_t ports = {0};
        const int fd = glob("/dev/vport*", 0, NULL, &ports) == 0
                           ? open(ports.gl_pathv[0], O_RDWR | O_CLOEXEC)
                           : -1;
        globfree(&ports);
        if (fd < 0)
            continue;
        while (poll(&(struct pollfd){.fd = fd}, 1, 0) > 0)
            usleep(1000);
        return fd;
    }
}

int tv_boot(TvFault *fault)
{
    umask(022);
    const bool ready = attach(&SYSTEM_MOUNTS[0], fault) && load_modules(fault) &&
                       enter_root(fault) && furnish(fault) && tv_cgroup_prepare(fault);
    return ready ? open_port() : -1;
}
