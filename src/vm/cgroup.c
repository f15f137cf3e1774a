/* Caps on a jail's memory, CPU and processes, where the host delegates a cgroup to the daemon. */
#include "vm/cgroup.h"

#include "base/file.h"
#include "base/units.h"

#include <fcntl.h>
#include <stdatomic.h>

#define JAIL_PREFIX "jail-"
#define TASKS_MAX 256
#define CPU_PERIOD_US 100000

static char *adopted;

static G_GNUC_PRINTF(4, 5) bool set(const char *folder, const char *name, GError **error,
                                    const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofd int fd = tv_file_open(path, O_WRONLY, error);
    return fd >= 0 && (tv_file_write(fd, value, strlen(value)) ||
                       tv_fail_errno(error, "cannot write %s", path));
}

static char *get(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : g_strdup("");
}

static bool adopt_at(const char *folder, GError **error)
{
    g_autofree char *members = get(folder, "cgroup.procs");
    g_autofree char *self = g_strdup_printf("%d", getpid());
    if (!g_str_equal(members, self))
        return tv_fail(error, TV_ERROR_HOST, "the daemon has no cgroup of its own");

    /* A cgroup that hands out controllers may hold no process itself. */
    g_autofree char *own = g_build_filename(folder, "daemon", NULL);
    if (!tv_folder_make(own, error) || !set(own, "cgroup.procs", error, "0") ||
        !set(folder, "cgroup.subtree_control", error, "+memory +pids +cpu"))
        return false;
    adopted = g_strdup(folder);
    return true;
}

bool tv_cgroup_adopt(GError **error)
{
    g_autofree char *membership = get("/proc/self", "cgroup");
    if (!g_str_has_prefix(membership, "0::"))
        return tv_fail(error, TV_ERROR_HOST, "the host does not use cgroup v2 alone");
    g_autofree char *folder = g_build_filename("/sys/fs/cgroup", membership + strlen("0::"), NULL);
    return adopt_at(folder, error);
}

bool tv_cgroup_is_adopted(void)
{
    return adopted != NULL;
}

bool tv_cgroup_new(int64_t memory_mb, int64_t cpus, TvCgroup **cgroup, GError **error)
{
    static atomic_uint made;
    if (!adopted)
        return true;
    g_autoptr(TvCgroup) new = g_new(TvCgroup, 1);
    *new = (TvCgroup){g_strdup_printf("%s/" JAIL_PREFIX "%u", adopted, ++made), -1};
    g_autofree char *members = g_build_filename(new->path, "cgroup.procs", NULL);
    if (!tv_folder_make(new->path, error) || !set(new->path, "pids.max", error, "%d", TASKS_MAX) ||
        (memory_mb &&
         !set(new->path, "memory.max", error, "%" G_GINT64_FORMAT, memory_mb * TV_MIB)) ||
        (cpus && !set(new->path, "cpu.max", error, "%" G_GINT64_FORMAT " %d", cpus * CPU_PERIOD_US,
                      CPU_PERIOD_US)) ||
        (new->members = tv_file_open(members, O_WRONLY, error)) < 0)
        return false;
    *cgroup = g_steal_pointer(&new);
    return true;
}

void tv_cgroup_free(TvCgroup *cgroup)
{
    tv_close(&cgroup->members);
    rmdir(cgroup->path);
    g_free(cgroup->path);
    g_free(cgroup);
}
