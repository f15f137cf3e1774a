/* Opens the host folder of a mount, unless sharing it would hand over the host. Folders are
 * compared by inode, so that no link or bind mount is a way around. */
#include "fileserver/folder.h"

#include "base/route.h"
#include "fileserver/protected.h"

#include <fcntl.h>
#include <pwd.h>

typedef enum {
    ALLOWED,
    READ_ONLY,
    REFUSED
} Verdict;

typedef struct {
    const char *path;
    const char *what;
    Verdict whole; /* on a mount that is this place, or holds it */
    Verdict part;  /* on a mount of a folder in it */
} Guarded;

#define STATE "toolvm's state"
#define CACHE "toolvm's cache"
#define CONFIG "toolvm's config"
#define PROGRAMS "the host's programs"

static const Guarded EVERYTHING = {"", "the whole host", REFUSED, ALLOWED};

static const Guarded OF_THE_SYSTEM[] = {
    {"/proc", "the host's processes", REFUSED, REFUSED},
    {"/sys", "the host's kernel", REFUSED, REFUSED},
    {"/dev", "the host's devices", REFUSED, ALLOWED},
    {"/run", "the host's services", REFUSED, ALLOWED},
    {"/etc", "the host's settings", REFUSED, READ_ONLY},
    {"/var/spool/cron", "the host's timed jobs", READ_ONLY, READ_ONLY},
    {"/boot", PROGRAMS, READ_ONLY, READ_ONLY},
    {"/usr/bin", PROGRAMS, READ_ONLY, READ_ONLY},
    {"/usr/sbin", PROGRAMS, READ_ONLY, READ_ONLY},
    {"/usr/lib", PROGRAMS, READ_ONLY, READ_ONLY},
    {"/usr/local/bin", PROGRAMS, READ_ONLY, READ_ONLY},
    {"/usr/local/sbin", PROGRAMS, READ_ONLY, READ_ONLY},
};

/* toolvm's usual places count even when this daemon uses others, since the next may not. */
static const Guarded OF_A_HOME[] = {
    {"", "your home folder", REFUSED, ALLOWED},
    {".ssh", "your SSH keys", REFUSED, REFUSED},
    {".gnupg", "your GnuPG keys", REFUSED, REFUSED},
    {".local/state/toolvm", STATE, REFUSED, REFUSED},
    {".cache/toolvm", CACHE, REFUSED, REFUSED},
    {".config/toolvm/config.yaml", CONFIG, REFUSED, REFUSED},
    {".local/bin", "your programs", READ_ONLY, READ_ONLY},
    {".config/autostart", "what runs when you log in", READ_ONLY, READ_ONLY},
    {".config/systemd", "what runs when you log in", READ_ONLY, READ_ONLY},
    {".config/git", "your git settings", READ_ONLY, READ_ONLY},
};

static bool is_same(const struct stat *one, const char *path)
{
    struct stat other;
    return stat(path, &other) == 0 && one->st_dev == other.st_dev && one->st_ino == other.st_ino;
}

/* Whether `inner`, which has no link in it, is `outer` or lies in it. */
static bool lies_in(const char *inner, const char *outer)
{
    struct stat status;
    if (stat(outer, &status) < 0)
        return false;
    g_autofree char *above = g_strdup(inner);
    for (char *slash = NULL; !is_same(&status, above); *slash = '\0')
        if (!(slash = strrchr(above, '/')))
            return is_same(&status, "/");
    return true;
}

/* The first of the route's links that a guest with this folder could have replaced, or NULL. */
static const char *link_in(const TvRoute *route, const char *folder)
{
    for (guint i = 0; i < route->links->len; i++) {
        g_autofree char *parent = g_path_get_dirname(route->links->pdata[i]);
        if (lies_in(parent, folder))
            return route->links->pdata[i];
    }
    return NULL;
}

static bool check_place(const char *folder, TvMountMode mode, const char *base,
                        const Guarded *place, GError **error)
{
    g_autofree char *path = g_build_filename(base, place->path, NULL);
    g_autoptr(TvRoute) route = tv_route_trace(path);
    const bool is_whole = (route->end && lies_in(route->end, folder)) || link_in(route, folder);
    const Verdict if_inside = lies_in(folder, path) ? place->part : ALLOWED;
    const Verdict verdict = is_whole ? place->whole : if_inside;
    if (verdict == REFUSED)
        return tv_fail(error, TV_ERROR_DENIED,
                       "it would hand over %s (%s); mount a folder that holds only what the "
                       "sandbox needs",
                       place->what, path);
    if (verdict == READ_ONLY && mode != TV_MOUNT_READ_ONLY)
        return tv_fail(error, TV_ERROR_DENIED,
                       "the sandbox could change %s (%s); mount it without :rw", place->what, path);
    return true;
}

static bool check_places(const char *folder, TvMountMode mode, const TvOwnPlaces *own,
                         GError **error)
{
    const Guarded of_toolvm[] = {
        {own->state, STATE, REFUSED, REFUSED},
        {own->cache, CACHE, REFUSED, REFUSED},
        {own->config, CONFIG, REFUSED, REFUSED},
    };
    char strings[4096];
    struct passwd entry;
    struct passwd *user = NULL;
    getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user);
    const struct {
        const char *base;
        const Guarded *places;
        size_t count;
    } lists[] = {
        {"/", &EVERYTHING, 1},
        {g_get_home_dir(), OF_A_HOME, G_N_ELEMENTS(OF_A_HOME)},
        {user ? user->pw_dir : "/", OF_A_HOME, G_N_ELEMENTS(OF_A_HOME)},
        {"/", OF_THE_SYSTEM, G_N_ELEMENTS(OF_THE_SYSTEM)},
        {"/", of_toolvm, G_N_ELEMENTS(of_toolvm)},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (size_t k = 0; k < lists[i].count; k++)
            if (!check_place(folder, mode, lists[i].base, &lists[i].places[k], error))
                return false;
    return true;
}

static bool is_writable_folder(const TvMount *mount)
{
    return !tv_mount_is_volume(mount) && mount->mode != TV_MOUNT_READ_ONLY;
}

bool tv_mount_check_out_of_reach(const char *path, const GPtrArray *mounts, GError **error)
{
    g_autoptr(TvRoute) route = tv_route_trace(path);
    g_autofree char *parent = g_path_get_dirname(route->end ? route->end : "/");
    for (guint i = 0; i < mounts->len; i++) {
        const TvMount *mount = mounts->pdata[i];
        if (is_writable_folder(mount) &&
            (lies_in(parent, mount->source) || link_in(route, mount->source)))
            return tv_fail(error, TV_ERROR_DENIED,
                           "cannot copy %s: through %s, a sandbox could swap it for a link to any "
                           "of your files; move it out of that folder, or mount that without :rw",
                           path, mount->guest);
    }
    return true;
}

/* Else a guest could swap a folder for a link, and get any other at its next resume. */
static bool check_links(const TvRoute *route, const GPtrArray *mounts, GError **error)
{
    for (guint i = 0; i < mounts->len; i++) {
        const TvMount *other = mounts->pdata[i];
        const char *link = is_writable_folder(other) ? link_in(route, other->source) : NULL;
        if (link)
            return tv_fail(error, TV_ERROR_DENIED,
                           "%s is a link that the sandbox can change through %s; if it leads "
                           "where you meant, mount that folder by its own path",
                           link, other->guest);
    }
    return true;
}

static int open_folder(const char *path, GError **error)
{
    const int fd = tv_open_without_links(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    if (fd >= 0)
        return fd;
    if (errno == ENOENT)
        tv_set_error(error, TV_ERROR_INVALID, "there is no such folder; make it, or mend the path");
    else if (errno == ENOTDIR)
        tv_set_error(error, TV_ERROR_INVALID,
                     "it is not a folder; mount the folder around it, or use --copy");
    else
        tv_set_errno(error, "it does not open");
    return -1;
}

int tv_mount_folder_open(const TvMount *mount, const GPtrArray *mounts, const TvOwnPlaces *own,
                         GError **error)
{
    g_autoptr(TvRoute) route = tv_route_trace(mount->source);
    if (!route->end) {
        tv_set_error(error, TV_ERROR_INVALID, "its links go in a circle; mend them");
        return -1;
    }
    g_autofd int fd = open_folder(route->end, error);
    if (fd < 0 || !check_places(route->end, mount->mode, own, error) ||
        !check_links(route, mounts, error))
        return -1;
    if (mount->mode == TV_MOUNT_WRITABLE && tv_protected_lies_above(route->end)) {
        tv_set_error(error, TV_ERROR_DENIED,
                     "files in it make git or an MCP client run things on the host; mount the "
                     "project around it, or allow that with :rw,unprotected");
        return -1;
    }
    return g_steal_fd(&fd);
}
