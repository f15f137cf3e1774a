/* Writes a sandbox's changes into the user's folder.
 *
 * A path is written only while it holds what the baseline says, which is checked for all of them
 * before the first write, and for each again just before its own. A path that already holds the new
 * content counts as done, so an apply that was cut short can be run again. */
#include "workspace/apply.h"

#include "base/file.h"
#include "workspace/guard.h"
#include "workspace/root.h"

#include <fcntl.h>

#define HEAD_BYTES_MAX 65536

typedef struct {
    const TvRoot *root;
    GHashTable *leaving; /* the paths that this apply deletes */
    char *const *guarded;
} Plan;

static bool is_git_directory(const TvRoot *root, const char *folder)
{
    g_autofree char *path = tv_path_join(folder, "HEAD");
    struct stat status;
    if (!tv_root_stat(root, path, &status))
        return false;
    g_autoptr(GBytes) content = S_ISLNK(status.st_mode)
                                    ? tv_root_read_link(root, path)
                                    : tv_root_read(root, path, HEAD_BYTES_MAX, NULL);
    return !content || tv_entry_is_git_head(&(TvEntry){path, status.st_mode, .content = content});
}

/* A git directory may have any name: a bare repository, or what a .git file points to. */
static bool lies_in_git_directory(const TvRoot *root, const char *path)
{
    g_autofree char *folder = tv_path_parent(path);
    return is_git_directory(root, folder) || (*folder && lies_in_git_directory(root, folder));
}

/* Whether nothing but empty folders is left at `path` once the deletions are done. */
static bool empties(const Plan *plan, const char *path, mode_t mode)
{
    if (!S_ISDIR(mode))
        return g_hash_table_contains(plan->leaving, path);
    g_autoptr(GPtrArray) children = tv_entries_new();
    bool empty = tv_root_list(plan->root, path, children, NULL);
    for (guint i = 0; empty && i < children->len; i++) {
        const TvEntry *child = children->pdata[i];
        g_autofree char *below = tv_path_join(path, child->path);
        empty = empties(plan, below, child->mode);
    }
    return empty;
}

/* Whether, once the deletions are done, a folder is at `path` or can be made there. */
static bool admits_folder(const Plan *plan, const char *path)
{
    struct stat status;
    if (tv_root_stat(plan->root, path, &status))
        return S_ISDIR(status.st_mode) || g_hash_table_contains(plan->leaving, path);
    if (!*path || !tv_root_missed())
        return false;
    g_autofree char *parent = tv_path_parent(path);
    return admits_folder(plan, parent);
}

static bool admits_file(const Plan *plan, const char *path)
{
    struct stat status;
    if (tv_root_stat(plan->root, path, &status))
        return empties(plan, path, status.st_mode);
    return admits_folder(plan, path);
}

static bool holds_result(const TvRoot *root, const TvChange *change)
{
    if (change->after)
        return tv_root_holds(root, change->after);
    struct stat status;
    return tv_root_stat(root, change->path, &status) ? S_ISDIR(status.st_mode) : tv_root_missed();
}

static void judge(const Plan *plan, TvChange *change)
{
    change->refusal = tv_entry_refusal(change->after ? change->after : change->before);
    if (!change->after && S_ISLNK(change->before->mode))
        change->refusal = NULL;
    if (!change->refusal && lies_in_git_directory(plan->root, change->path))
        change->refusal = "it lies in a git directory";
    if (tv_guard_covers(plan->guarded, plan->root->path, change->path) ||
        tv_guard_lies_below(plan->guarded, plan->root->path, change->path))
        change->refusal = "it belongs to toolvm's config, state or cache";

    if (change->refusal)
        change->outcome = TV_OUTCOME_LEFT_OUT;
    else if (holds_result(plan->root, change))
        change->outcome = TV_OUTCOME_APPLIED;
    else if (change->before ? !tv_root_holds(plan->root, change->before)
                            : !admits_file(plan, change->path))
        change->outcome = TV_OUTCOME_CONFLICT;
    else if (!change->after)
        g_hash_table_add(plan->leaving, (char *)change->path);
}

/* Opens the folder, making it where it is missing, as open to others as its parent is. */
static int make_folder(const TvRoot *root, const char *path)
{
    const int existing = tv_root_open_at(root, path, O_RDONLY | O_DIRECTORY);
    if (existing >= 0 || errno != ENOENT || !*path)
        return existing;
    g_autofree char *above = tv_path_parent(path);
    g_autofd int parent = make_folder(root, above);
    struct stat like;
    if (parent < 0 || fstat(parent, &like) < 0 || mkdirat(parent, tv_path_name(path), 0700) < 0)
        return -1;
    const int made = tv_root_open_at(root, path, O_RDONLY | O_DIRECTORY);
    (void)!fchown(made, like.st_uid, like.st_gid);
    fchmod(made, like.st_mode & 02775);
    return made;
}

static bool remove_name(const TvRoot *root, const char *path, int flags)
{
    g_autofree char *above = tv_path_parent(path);
    g_autofd int parent = tv_root_open_at(root, above, O_PATH | O_DIRECTORY);
    return parent >= 0 && unlinkat(parent, tv_path_name(path), flags) == 0;
}

static void remove_empty_tree(const TvRoot *root, const char *path)
{
    g_autoptr(GPtrArray) children = tv_entries_new();
    tv_root_list(root, path, children, NULL);
    for (guint i = 0; i < children->len; i++) {
        g_autofree char *below = tv_path_join(path, ((TvEntry *)children->pdata[i])->path);
        remove_empty_tree(root, below);
    }
    remove_name(root, path, AT_REMOVEDIR);
}

static void remove_empty_parents(const TvRoot *root, const char *path)
{
    g_autofree char *parent = tv_path_parent(path);
    if (*parent && remove_name(root, parent, AT_REMOVEDIR))
        remove_empty_parents(root, parent);
}

/* Of the guest's mode only the right to execute counts, and that a new file is private. The rest is
 * taken from the file that is replaced, or else from the folder. */
static mode_t mode_for(const TvEntry *entry, const struct stat *like)
{
    const mode_t plain =
        S_ISREG(like->st_mode) ? like->st_mode & 0666 : 0600 | (like->st_mode & entry->mode & 0064);
    return entry->mode & S_IXUSR ? plain | S_IXUSR | (plain & 0044) >> 2 : plain;
}

static bool write_draft(int folder, const char *draft, const TvEntry *entry)
{
    size_t size = 0;
    const char *bytes = g_bytes_get_data(entry->content, &size);
    struct stat like;
    if (fstatat(folder, tv_path_name(entry->path), &like, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(like.st_mode))
        if (fstat(folder, &like) < 0)
            return false;

    /* Owner and mode are kept where the user may, and the file system can. */
    if (S_ISLNK(entry->mode)) {
        g_autofree char *target = g_strndup(bytes, size);
        if (symlinkat(target, folder, draft) < 0)
            return false;
        (void)!fchownat(folder, draft, like.st_uid, like.st_gid, AT_SYMLINK_NOFOLLOW);
        return true;
    }
    g_autofd int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !tv_file_write(fd, bytes, size))
        return false;
    (void)!fchown(fd, like.st_uid, like.st_gid);
    fchmod(fd, mode_for(entry, &like));
    return fsync(fd) == 0;
}

static bool is_untouched(const TvRoot *root, const TvChange *change, GError **error)
{
    struct stat status;
    if (change->before ? tv_root_holds(root, change->before)
                       : !tv_root_stat(root, change->path, &status))
        return true;
    g_autofree char *quoted = tv_path_quote("", change->path);
    return tv_fail(error, TV_ERROR_CONFLICT, "%s was changed in %s just now, and is left as it is",
                   quoted, root->path);
}

static bool delete_file(const TvRoot *root, const TvChange *change, GError **error)
{
    return is_untouched(root, change, error) && (remove_name(root, change->path, 0) ||
                                                 tv_root_fail(root, "delete", change->path, error));
}

static bool write_file(const TvRoot *root, const TvChange *change, GError **error)
{
    g_autofree char *parent = tv_path_parent(change->path);
    g_autofree char *draft = g_strdup_printf(".toolvm-%08x%08x", g_random_int(), g_random_int());
    if (!change->before)
        remove_empty_tree(root, change->path);
    g_autofd int folder = make_folder(root, parent);
    if (folder < 0)
        return tv_root_fail(root, "write to", parent, error);

    const bool written = (write_draft(folder, draft, change->after) ||
                          tv_root_fail(root, "write", change->path, error)) &&
                         is_untouched(root, change, error) &&
                         (renameat(folder, draft, folder, tv_path_name(change->path)) == 0 ||
                          tv_root_fail(root, "write", change->path, error));
    if (written)
        fsync(folder);
    else
        unlinkat(folder, draft, 0);
    return written;
}

/* The deletions come first, since they make room where a file and a folder trade places. */
static GPtrArray *in_working_order(const TvChanges *changes)
{
    GPtrArray *ordered = g_ptr_array_sized_new(changes->list->len);
    for (int deleting = 1; deleting >= 0; deleting--) {
        for (guint i = 0; i < changes->list->len; i++) {
            TvChange *change = &g_array_index(changes->list, TvChange, i);
            if ((change->after == NULL) == deleting)
                g_ptr_array_add(ordered, change);
        }
    }
    return ordered;
}

static bool carry_out(const TvRoot *root, const GPtrArray *ordered, GError **error)
{
    for (guint i = 0; i < ordered->len; i++) {
        TvChange *change = ordered->pdata[i];
        if (change->outcome != TV_OUTCOME_PENDING)
            continue;
        if (!(change->after ? write_file : delete_file)(root, change, error))
            return false;
        change->outcome = TV_OUTCOME_APPLIED;
    }
    for (guint i = 0; i < ordered->len; i++) {
        const TvChange *change = ordered->pdata[i];
        if (!change->after && change->outcome == TV_OUTCOME_APPLIED)
            remove_empty_parents(root, change->path);
    }
    return true;
}

bool tv_changes_apply(TvChanges *changes, TvApplyMode mode, char *const *guarded, GError **error)
{
    /* Two sandboxes may come from one folder. */
    static GMutex one_at_a_time;
    TV_LOCKED(&one_at_a_time);

    g_auto(TvRoot) root = TV_ROOT_INIT;
    if (!tv_root_open(&root, changes->baseline->folder, error))
        return false;
    g_autoptr(GHashTable) leaving = tv_path_table_new(NULL);
    g_autoptr(GPtrArray) ordered = in_working_order(changes);
    for (guint i = 0; i < ordered->len; i++)
        judge(&(Plan){&root, leaving, guarded}, ordered->pdata[i]);
    if (mode == TV_APPLY_DRY_RUN ||
        (mode == TV_APPLY_ALL && tv_changes_count(changes, TV_OUTCOME_CONFLICT) > 0))
        return true;
    return carry_out(&root, ordered, error);
}

bool tv_changes_record(const TvChanges *changes, const char *scratch, const char *path,
                       GError **error)
{
    const TvPack *old = changes->baseline;
    g_autoptr(TvPackWriter) writer = tv_pack_writer_new(scratch, old->folder, error);
    if (!writer)
        return false;
    g_autoptr(GHashTable) applied = tv_path_table_new(NULL);
    for (guint i = 0; i < changes->list->len; i++) {
        const TvChange *change = &g_array_index(changes->list, TvChange, i);
        if (change->outcome != TV_OUTCOME_APPLIED)
            continue;
        g_hash_table_add(applied, (char *)change->path);
        if (change->after && !tv_pack_add(writer, change->after, error))
            return false;
    }
    for (guint i = 0; i < old->entries->len; i++) {
        const TvEntry *entry = old->entries->pdata[i];
        if (!g_hash_table_contains(applied, entry->path) && !tv_pack_add(writer, entry, error))
            return false;
    }
    g_autoptr(TvPack) recorded = tv_pack_finish(writer, path, error);
    return recorded != NULL;
}
