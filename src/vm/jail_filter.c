/* The system calls that no jailed program may make. It is a list of refusals, because what QEMU
 * needs differs from one release to the next. */
#include "vm/jail_filter.h"

#include "base/file.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

static const char REFUSED[] =
    /* Namespaces and mounts */
    "unshare setns mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount "
    "fspick mount_setattr open_by_handle_at name_to_handle_at "
    /* Other processes */
    "ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp "
    /* Large parts of the kernel that no helper uses */
    "bpf perf_event_open userfaultfd io_uring_setup io_uring_enter io_uring_register keyctl "
    "add_key request_key fanotify_init modify_ldt personality vmsplice migrate_pages move_pages "
    "mq_open msgget semget "
    /* The host's own affairs */
    "init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff "
    "syslog acct quotactl settimeofday clock_settime adjtimex clock_adjtime iopl ioperm";

bool tv_filter_refuse(scmp_filter_ctx filter, const char *calls)
{
    g_auto(GStrv) names = g_strsplit(calls, " ", -1);
    for (char **name = names; *name; name++)
        if (seccomp_rule_add(filter, TV_FILTER_REFUSAL, seccomp_syscall_resolve_name(*name), 0) !=
            0)
            return false;
    return true;
}

static bool add_rules(scmp_filter_ctx filter)
{
    if (!tv_filter_refuse(filter, REFUSED))
        return false;

    /* A filter cannot read clone3's flags; at ENOSYS the C library uses clone. A vsock would reach
     * past the network namespace. */
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0) == 0 &&
           seccomp_rule_add(filter, TV_FILTER_REFUSAL, SCMP_SYS(clone), 1,
                            SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)) == 0 &&
           seccomp_rule_add(filter, TV_FILTER_REFUSAL, SCMP_SYS(socket), 1,
                            SCMP_A0(SCMP_CMP_NE, AF_UNIX)) == 0 &&
           seccomp_rule_add(filter, TV_FILTER_REFUSAL, SCMP_SYS(socketpair), 1,
                            SCMP_A0(SCMP_CMP_NE, AF_UNIX)) == 0 &&
           seccomp_rule_add(filter, TV_FILTER_REFUSAL, SCMP_SYS(ioctl), 1,
                            SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI)) == 0;
}

static void *compile(G_GNUC_UNUSED void *data)
{
    g_autofd int fd = memfd_create("filter", MFD_CLOEXEC);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    const bool compiled =
        fd >= 0 && filter && add_rules(filter) && seccomp_export_bpf(filter, fd) == 0;
    seccomp_release(filter);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    return compiled ? tv_file_load(path, G_MAXUINT16, NULL) : NULL;
}

int tv_jail_filter(GError **error)
{
    static GOnce once = G_ONCE_INIT;
    GBytes *program = g_once(&once, compile, NULL);
    if (program)
        return tv_file_of_bytes(program, error);
    tv_set_error(error, TV_ERROR_HOST, "cannot compile the jail's filter; update libseccomp2");
    return -1;
}
