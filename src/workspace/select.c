/* Walks a tree, the host's or a guest's, and picks what belongs to the workspace. */
#include "workspace/select.h"

#include "wire/tree.h"

#define PATH_BYTES_MAX ((size_t)64 << 20)    /* of all paths together */
#define KNOWN_BYTES_MAX (2 * PATH_BYTES_MAX) /* a sparse checkout tracks more than it holds */

typedef struct {
    const TvTreeReader *reader;
    TvIgnore *rules;
    GHashTable *known; /* paths, and the folders above them */
    GPtrArray *picked;
    size_t seen;
    size_t path_bytes;
    size_t known_bytes;
} Walk;

static bool walk_folder(Walk *walk, TvEntry *folder, bool ignored, GError **error);

static int compare_paths(const void *left, const void *right)
{
    return strcmp((*(TvEntry *const *)left)->path, (*(TvEntry *const *)right)->path);
}

static mode_t type_of(const GPtrArray *children, const char *name)
{
    for (guint i = 0; i < children->len; i++) {
        const TvEntry *child = children->pdata[i];
        if (g_str_equal(child->path, name))
            return child->mode;
    }
    return 0;
}

static bool too_large(const char *what, const char *path, GError **error)
{
    g_autofree char *quoted = tv_path_quote("", *path ? path : ".");
    return tv_fail(error, TV_ERROR_EXHAUSTED,
                   "the workspace has %s, at %s; add what is not needed to .gitignore", what,
                   quoted);
}

static bool list_sorted(Walk *walk, const char *folder, GPtrArray *children, GError **error)
{
    if (tv_path_depth(folder) >= TV_TREE_DEPTH_MAX - 1)
        return too_large("folders nested too deep", folder, error);
    if (!walk->reader->list(walk->reader->data, folder, children, error))
        return false;
    walk->seen += children->len;
    if (walk->seen > TV_WORKSPACE_ENTRIES_MAX)
        return too_large("more than " G_STRINGIFY(TV_WORKSPACE_ENTRIES_MAX) " files", folder,
                         error);

    g_ptr_array_sort(children, compare_paths);
    for (guint i = 0; i < children->len; i++) {
        const char *name = ((const TvEntry *)children->pdata[i])->path;
        if (!tv_tree_is_one_component(name) ||
            (i > 0 && compare_paths(&children->pdata[i - 1], &children->pdata[i]) == 0))
            return tv_fail(error, TV_ERROR_GUEST,
                           "the workspace was listed with names that no folder can hold");
    }
    return true;
}

static void make_known(Walk *walk, const char *folder, const char *below)
{
    for (char *path = tv_path_join(folder, below); g_hash_table_add(walk->known, path);) {
        walk->known_bytes += strlen(path);
        path = tv_path_parent(path);
    }
}

static bool learn_tracked(Walk *walk, const char *folder, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!walk->reader->tracked(walk->reader->data, folder, paths, error))
        return false;
    for (guint i = 0; i < paths->len && walk->known_bytes <= KNOWN_BYTES_MAX; i++)
        if (tv_path_depth(paths->pdata[i]) < TV_TREE_DEPTH_MAX)
            make_known(walk, folder, paths->pdata[i]);
    g_autofree char *quoted = tv_path_quote("", *folder ? folder : ".");
    return walk->known_bytes <= KNOWN_BYTES_MAX ||
           tv_fail(error, TV_ERROR_EXHAUSTED,
                   "the git index of %s has more than %zu MiB of paths; name a smaller folder",
                   quoted, KNOWN_BYTES_MAX >> 20);
}

static bool learn_rules(Walk *walk, const char *folder, GError **error)
{
    g_autofree char *path = tv_path_join(folder, ".gitignore");
    g_autoptr(GBytes) file = walk->reader->read(walk->reader->data, path, error);
    if (!file)
        return false;
    if (tv_ignore_add(walk->rules, file, error))
        return true;
    g_autofree char *quoted = tv_path_quote("", path);
    g_prefix_error(error, "cannot use %s: ", quoted);
    return false;
}

/* An ignored folder is entered for the known paths in it, and for nothing else. */
static bool walk_child(Walk *walk, const char *folder, const TvEntry *child, bool ignored,
                       GError **error)
{
    if (tv_name_is_git(child->path))
        return true;
    g_autofree char *path = tv_path_join(folder, child->path);
    const bool known = g_hash_table_contains(walk->known, path);
    const bool is_folder = S_ISDIR(child->mode);
    if (!ignored && (is_folder || !known) &&
        !tv_ignore_check(walk->rules, child->path, is_folder, &ignored, error))
        return false;
    if (ignored && !known)
        return true;

    walk->path_bytes += strlen(path);
    if (strlen(path) > TV_WORKSPACE_PATH_MAX || walk->path_bytes > PATH_BYTES_MAX)
        return too_large("paths that are too long", folder, error);
    TvEntry *picked = tv_entries_add(walk->picked, &(TvEntry){path, child->mode});
    if (!is_folder)
        return true;
    tv_ignore_enter(walk->rules, child->path);
    const bool walked = walk_folder(walk, picked, ignored, error);
    tv_ignore_leave(walk->rules);
    return walked;
}

static bool walk_folder(Walk *walk, TvEntry *folder, bool ignored, GError **error)
{
    g_autoptr(GPtrArray) children = tv_entries_new();
    if (!list_sorted(walk, folder->path, children, error))
        return false;
    if (!g_hash_table_contains(walk->known, folder->path) && type_of(children, "HEAD") &&
        type_of(children, "objects") && type_of(children, "refs")) {
        folder->mode = 0;
        return true;
    }

    if (walk->reader->tracked && (!*folder->path || type_of(children, ".git")) &&
        !learn_tracked(walk, folder->path, error))
        return false;
    if (!ignored && S_ISREG(type_of(children, ".gitignore")) &&
        !learn_rules(walk, folder->path, error))
        return false;
    for (guint i = 0; i < children->len; i++)
        if (!walk_child(walk, folder->path, children->pdata[i], ignored, error))
            return false;
    return true;
}

GPtrArray *tv_select(const TvTreeReader *reader, TvIgnore *rules, const GPtrArray *known,
                     GError **error)
{
    g_autoptr(GHashTable) paths = tv_path_table_new(g_free);
    g_autoptr(GPtrArray) picked = tv_entries_new();
    Walk walk = {reader, rules, paths, picked};
    make_known(&walk, "", "");
    for (guint i = 0; known && i < known->len; i++)
        make_known(&walk, "", ((const TvEntry *)known->pdata[i])->path);

    char top[] = "";
    return walk_folder(&walk, &(TvEntry){top, S_IFDIR}, false, error) ? g_steal_pointer(&picked)
                                                                      : NULL;
}
