/* Takes the baseline, the user's folder as a sandbox gets it, and sends it to the guest. */
#include "workspace/baseline.h"

#include "workspace/guard.h"
#include "workspace/repository.h"
#include "workspace/root.h"
#include "workspace/select.h"

#include <fcntl.h>
#include <stdlib.h>

#define REPOSITORIES_MAX 1000

typedef struct {
    const TvRoot *root;
    char *const *guarded;
    const TvWait *wait;
    int repositories;
} Host;

static bool may_go_on(const TvWait *wait, GError **error)
{
    return tv_wait_check(wait) == TV_FLOW_OK || tv_fail_cancelled(error);
}

static bool list_folder(void *data, const char *folder, GPtrArray *children, GError **error)
{
    const Host *host = data;
    if (!may_go_on(host->wait, error) || !tv_root_list(host->root, folder, children, error))
        return false;
    for (guint i = 0; i < children->len; i++) {
        TvEntry *child = children->pdata[i];
        g_autofree char *path = tv_path_join(folder, child->path);
        if (tv_guard_covers(host->guarded, host->root->path, path))
            child->mode = 0;
    }
    return true;
}

static GBytes *read_patterns(void *data, const char *path, GError **error)
{
    return tv_root_read(((const Host *)data)->root, path, TV_IGNORE_BYTES_MAX, error);
}

static bool list_tracked(void *data, const char *folder, GPtrArray *paths, GError **error)
{
    Host *host = data;
    if (++host->repositories > REPOSITORIES_MAX)
        return tv_fail(error, TV_ERROR_EXHAUSTED,
                       "%s holds more than %d repositories; name one project's folder",
                       host->root->path, REPOSITORIES_MAX);
    g_autofree char *whole = tv_path_join(host->root->path, folder);
    return tv_repository_tracked(whole, paths, host->wait, error);
}

static bool pack_bytes(const Host *host, const char *path, int fd, TvPackWriter *writer,
                       GError **error)
{
    for (;;) {
        char block[TV_CHUNK_MAX];
        const ssize_t count = read(fd, block, sizeof block);
        if (count <= 0)
            return count == 0 || tv_root_fail(host->root, "read", path, error);
        if (!may_go_on(host->wait, error) || !tv_pack_write(writer, block, (size_t)count, error))
            return false;
    }
}

/* The user works on meanwhile. What has gone since it was listed is left out. */
static bool pack_entry(const Host *host, const TvEntry *listed, TvPackWriter *writer,
                       GError **error)
{
    const int flags = S_ISREG(listed->mode) ? O_RDONLY : O_PATH | O_NOFOLLOW;
    g_autofd int fd = tv_root_open_at(host->root, listed->path, flags);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return tv_root_missed() || tv_root_fail(host->root, "read", listed->path, error);
    if ((status.st_mode & S_IFMT) != listed->mode)
        return true;

    g_autoptr(GBytes) target =
        S_ISLNK(status.st_mode) ? tv_root_read_link(host->root, listed->path) : NULL;
    if (S_ISLNK(status.st_mode) && !target)
        return tv_root_fail(host->root, "read", listed->path, error);
    const TvEntry entry = {listed->path, status.st_mode & (S_IFMT | 0777), status.st_mtim, target};
    return (!S_ISREG(status.st_mode) || pack_bytes(host, listed->path, fd, writer, error)) &&
           tv_pack_add(writer, &entry, error);
}

/* Before any is read, so that the refusal is quick and can name the culprit. */
static bool check_size(const TvRoot *root, const GPtrArray *listed, GError **error)
{
    int64_t total = 0;
    int64_t most = 0;
    const char *largest = "";
    for (guint i = 0; i < listed->len && total <= TV_WORKSPACE_BYTES_MAX; i++) {
        const TvEntry *entry = listed->pdata[i];
        struct stat status;
        if (!S_ISREG(entry->mode) || !tv_root_stat(root, entry->path, &status))
            continue;
        total += MIN(status.st_size, TV_WORKSPACE_BYTES_MAX + 1);
        if (status.st_size > most) {
            most = status.st_size;
            largest = entry->path;
        }
    }
    g_autofree char *quoted = tv_path_quote("", largest);
    return total <= TV_WORKSPACE_BYTES_MAX ||
           tv_fail(error, TV_ERROR_EXHAUSTED,
                   "%s holds more than %d GiB; add large files such as %s to .gitignore, and use "
                   "--mount for them",
                   root->path, (int)(TV_WORKSPACE_BYTES_MAX >> 30), quoted);
}

static bool check_folder(const char *folder, char *const *guarded, GError **error)
{
    g_autofree char *home = realpath(g_get_home_dir(), NULL);
    const char *reason = NULL;
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        reason = "is not a folder";
    else if (tv_path_within(home ? home : "/", folder))
        reason = "holds your whole home folder, keys and all";
    else if (tv_guard_covers(guarded, folder, ""))
        reason = "belongs to toolvm";
    else if (tv_path_within(folder, "/proc") || tv_path_within(folder, "/sys"))
        reason = "belongs to the kernel";
    return !reason || tv_fail(error, TV_ERROR_INVALID,
                              "the workspace %s %s; name a project's folder", folder, reason);
}

TvPack *tv_baseline_take(const char *folder, char *const *guarded, const char *scratch,
                         const char *path, const TvWait *wait, GError **error)
{
    g_autofree char *real = realpath(folder, NULL);
    if (!real) {
        tv_set_error(error, TV_ERROR_INVALID, "cannot use %s as the workspace: %s", folder,
                     g_strerror(errno));
        return NULL;
    }
    g_auto(TvRoot) root = TV_ROOT_INIT;
    if (!check_folder(real, guarded, error) || !tv_root_open(&root, real, error))
        return NULL;

    Host host = {&root, guarded, wait};
    const TvTreeReader reader = {list_folder, read_patterns, list_tracked, &host};
    g_autoptr(TvIgnore) rules = tv_repository_rules(real, error);
    g_autoptr(GPtrArray) listed = rules ? tv_select(&reader, rules, NULL, error) : NULL;
    if (!listed || !check_size(&root, listed, error))
        return NULL;

    g_autoptr(TvPackWriter) writer = tv_pack_writer_new(scratch, real, error);
    for (guint i = 0; writer && i < listed->len; i++) {
        const TvEntry *entry = listed->pdata[i];
        if (entry->mode && !pack_entry(&host, entry, writer, error))
            return NULL;
    }
    return writer ? tv_pack_finish(writer, path, error) : NULL;
}

static bool send_entry(const TvEntry *entry, TvTreeCopy *peer)
{
    size_t size = 0;
    const char *bytes = g_bytes_get_data(entry->content, &size);
    const struct stat status = {
        .st_mode = entry->mode, .st_size = (off_t)size, .st_mtim = entry->modified};
    g_autofree char *target = S_ISLNK(entry->mode) ? g_strndup(bytes, size) : NULL;
    return tv_tree_put(peer, tv_tree_entry(tv_path_name(entry->path), &status, target)) &&
           (!S_ISREG(entry->mode) ||
            tv_flowing(tv_stream_put_all(peer->stream, peer->wait, TV_LANE_BYTES, bytes, size),
                       &peer->fault));
}

/* Sends what lies in `folder`, which starts at *next, and then the folder's end. */
static bool send_children(const GPtrArray *entries, guint *next, const char *folder,
                          TvTreeCopy *peer)
{
    while (*next < entries->len) {
        const TvEntry *entry = entries->pdata[*next];
        if (!tv_path_within(entry->path, folder))
            break;
        ++*next;
        if (!send_entry(entry, peer) ||
            (S_ISDIR(entry->mode) && !send_children(entries, next, entry->path, peer)))
            return false;
    }
    return tv_tree_put(peer, tv_message_data(TV_LANE_ENTRY, NULL, 0));
}

bool tv_baseline_send(const TvPack *baseline, TvTreeCopy *peer)
{
    const struct stat top = {.st_mode = S_IFDIR | 0755, .st_mtim.tv_sec = time(NULL)};
    guint next = 0;
    return tv_tree_put(peer, tv_tree_entry(".", &top, NULL)) &&
           send_children(baseline->entries, &next, "", peer);
}
