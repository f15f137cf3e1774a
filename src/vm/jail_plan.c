/* What a jail will hold. */
#include "vm/jail.h"

#include "base/file.h"
#include "vm/arch.h"

#include <fcntl.h>

TvJailPlan *tv_jail_plan_new(void)
{
    TvJailPlan *plan = g_new(TvJailPlan, 1);
    *plan = (TvJailPlan){
        .input = -1,
        .output = -1,
        .errors = -1,
        .uid = TV_JAIL_UID,
        .gid = TV_JAIL_UID,
        .options = g_ptr_array_new_with_free_func(g_free),
        .passed = g_array_new(false, false, sizeof(int)),
    };
    g_array_set_clear_func(plan->passed, (GDestroyNotify)tv_close);
    tv_jail_options(plan, "--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534",
                    "--cap-drop", "ALL", "--hostname", "jail", "--die-with-parent", "--proc",
                    "/proc", "--ro-bind", TV_ARCH_LIBRARIES, TV_ARCH_LIBRARIES, "--ro-bind-try",
                    "/usr/lib64", "/usr/lib64", "--symlink", "usr/lib", "/lib", "--symlink",
                    "usr/lib64", "/lib64", NULL);
    return plan;
}

void tv_jail_plan_free(TvJailPlan *plan)
{
    g_ptr_array_unref(plan->options);
    g_array_unref(plan->passed);
    g_free(plan);
}

void tv_jail_options(TvJailPlan *plan, ...)
{
    va_list options;
    va_start(options, plan);
    for (const char *option = NULL; (option = va_arg(options, const char *));)
        g_ptr_array_add(plan->options, g_strdup(option));
    va_end(options);
}

int tv_jail_pass(TvJailPlan *plan, int fd)
{
    /* A failure here leaves -1, which tv_jail_start refuses. */
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    g_array_append_val(plan->passed, copy);
    return STDERR_FILENO + (int)plan->passed->len;
}

char *tv_jail_share(TvJailPlan *plan, const char *path, GError **error)
{
    /* A file's owner could make it writable through a descriptor, but not through a bind. */
    if (geteuid() != 0 || plan->as_owner) {
        char *inside = g_strdup_printf("/shared-%u", plan->options->len);
        tv_jail_options(plan, "--ro-bind", path, inside, NULL);
        return inside;
    }
    /* TV_JAIL_UID does not own the file, and cannot enter root's folders to bind it. */
    g_autofd int fd = tv_file_open(path, O_RDONLY, error);
    return fd < 0 ? NULL : g_strdup_printf("/proc/self/fd/%d", tv_jail_pass(plan, fd));
}

bool tv_jail_share_self(TvJailPlan *plan, GError **error)
{
    g_autofd int fd = tv_file_open("/proc/self/exe", O_RDONLY, error);
    if (fd < 0)
        return false;
    g_autofree char *number = g_strdup_printf("%d", tv_jail_pass(plan, fd));
    tv_jail_options(plan, "--perms", "0555", "--ro-bind-data", number, TV_JAIL_SELF, NULL);
#ifdef __SANITIZE_ADDRESS__
    /* The search for leaks needs ptrace, which a jail forbids. */
    tv_jail_options(plan, "--setenv", "ASAN_OPTIONS", "detect_leaks=0", NULL);
#endif
    return true;
}
