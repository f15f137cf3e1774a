/* The files in a writable mount that make the host run things, and so stay as they are. */
#include "fileserver/protected.h"

#include "base/route.h"
#include "wire/tree.h"
#include "workspace/repository.h"

/* A submodule's git folder lies at modules/ITS/PATH in that of its parent. */
#define SUBMODULE_DEPTH 8

struct TvProtected {
    GHashTable *covered, *pinned; /* sets of folded paths */
};

/* Protected in a git folder whether they exist or not. A lock file is about to become the config,
 * and commondir moves the config and the hooks elsewhere. */
static const char *const GIT_FILES[] = {
    "hooks", "config", "config.lock", "config.worktree", "config.worktree.lock", "commondir",
};

static const struct {
    const char *name;
    const char *inside; /* when `name` is a folder */
} CLIENT_CONFIGS[] = {
    {".mcp.json"},
    {"claude_desktop_config.json"},
    {"opencode.json"},
    {".amazonq", "mcp.json"},
    {".claude", "settings.json"},
    {".claude", "settings.local.json"},
    {".codex", "config.toml"},
    {".cursor", "mcp.json"},
    {".gemini", "settings.json"},
    {".kiro", "settings/mcp.json"},
    {".roo", "mcp.json"},
    {".vscode", "mcp.json"},
    {".vscode", "settings.json"},
    {".zed", "settings.json"},
};

/* Some file systems take .GIT for .git. */
static char *fold(const char *path)
{
    g_autofree char *valid = g_utf8_make_valid(path, -1);
    g_autofree char *folded = g_utf8_casefold(valid, -1);
    return g_utf8_normalize(folded, -1, G_NORMALIZE_DEFAULT);
}

static bool cut_last_name(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

/* Uses up the path. */
static void pin(TvProtected *found, char *folded)
{
    do
        g_hash_table_add(found->pinned, g_strdup(folded));
    while (cut_last_name(folded));
}

static void cover_name(TvProtected *found, const char *path)
{
    g_autofree char *folded = fold(path);
    g_hash_table_add(found->covered, g_strdup(folded));
    pin(found, folded);
}

/* Covers what the path leads to, and pins each link on the way. */
static void cover(TvProtected *found, const char *path)
{
    g_autoptr(TvRoute) route = tv_route_trace(path);
    for (guint i = 0; i < route->links->len; i++) {
        g_autofree char *folded = fold(route->links->pdata[i]);
        pin(found, folded);
    }
    if (route->end)
        cover_name(found, route->end);
}

static bool may_exist(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

typedef void Visitor(TvProtected *found, const char *path, bool is_folder, int depth);

/* A folder that cannot be searched is covered whole, or a guest could hide files with chmod. */
static void visit_entries(TvProtected *found, const char *folder, Visitor *visit, int depth)
{
    g_autofree char *itself = g_build_filename(folder, ".", NULL);
    TV_AUTO_LISTING entries = opendir(itself);
    if (!entries) {
        if (errno != ENOENT && errno != ENOTDIR)
            cover_name(found, folder);
        return;
    }
    for (const struct dirent *entry = NULL; (entry = tv_listing_next(entries));) {
        g_autofree char *path = g_build_filename(folder, entry->d_name, NULL);
        struct stat status;
        const bool is_folder = entry->d_type == DT_UNKNOWN
                                   ? lstat(path, &status) == 0 && S_ISDIR(status.st_mode)
                                   : entry->d_type == DT_DIR;
        visit(found, path, is_folder, depth);
    }
}

static void visit_hook(TvProtected *found, const char *path, G_GNUC_UNUSED bool is_folder,
                       G_GNUC_UNUSED int depth)
{
    cover(found, path);
}

static bool holds(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return may_exist(path) && !g_file_test(path, G_FILE_TEST_IS_DIR);
}

static bool is_bare_repository(const char *folder)
{
    return g_str_has_suffix(folder, ".git") && holds(folder, "config");
}

static Visitor visit_inner_git;

static void cover_git(TvProtected *found, const char *folder, int depth)
{
    for (size_t i = 0; i < G_N_ELEMENTS(GIT_FILES); i++) {
        g_autofree char *path = g_build_filename(folder, GIT_FILES[i], NULL);
        cover(found, path);
    }
    g_autofree char *hooks = g_build_filename(folder, "hooks", NULL);
    g_autofree char *modules = g_build_filename(folder, "modules", NULL);
    g_autofree char *worktrees = g_build_filename(folder, "worktrees", NULL);
    visit_entries(found, hooks, visit_hook, 0);
    visit_entries(found, modules, visit_inner_git, depth);
    visit_entries(found, worktrees, visit_inner_git, depth);
}

/* Tells a git folder by files that a guest cannot have removed. */
static void visit_inner_git(TvProtected *found, const char *path, bool is_folder, int depth)
{
    if (!is_folder || depth == 0)
        return;
    if (holds(path, "config") || holds(path, "commondir"))
        cover_git(found, path, depth - 1);
    else
        visit_entries(found, path, visit_inner_git, depth - 1);
}

/* A worktree's or submodule's .git is a file that names the git folder, which may name another. */
static void cover_git_file(TvProtected *found, const char *path)
{
    cover(found, path);
    g_autofree char *project = g_path_get_dirname(path);
    g_autofree char *own = tv_repository_pointer(project, ".git", "gitdir: ");
    g_autofree char *common = own ? tv_repository_pointer(own, "commondir", "") : NULL;
    if (own)
        cover_git(found, own, SUBMODULE_DEPTH);
    if (common)
        cover_git(found, common, SUBMODULE_DEPTH);
}

static void visit_project(TvProtected *found, const char *path, bool is_folder, int depth)
{
    const char *name = strrchr(path, '/') + 1;
    for (size_t i = 0; i < G_N_ELEMENTS(CLIENT_CONFIGS); i++) {
        if (!g_str_equal(name, CLIENT_CONFIGS[i].name))
            continue;
        g_autofree char *config = g_build_filename(path, CLIENT_CONFIGS[i].inside, NULL);
        if (may_exist(config))
            cover(found, config);
    }
    const bool is_git = g_str_equal(name, ".git");
    if (is_git && !g_file_test(path, G_FILE_TEST_IS_DIR))
        cover_git_file(found, path);
    else if (is_git || (is_folder && is_bare_repository(path)))
        cover_git(found, path, SUBMODULE_DEPTH);
    /* Packages ship editors' files, and must stay removable. */
    if (is_folder && !is_git && depth > 0 && !g_str_equal(name, "node_modules"))
        visit_entries(found, path, visit_project, depth - 1);
}

TvProtected *tv_protected_find(const char *folder)
{
    TvProtected *found = g_new(TvProtected, 1);
    found->covered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    found->pinned = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    visit_entries(found, folder, visit_project, TV_PROTECTED_DEPTH);
    return found;
}

bool tv_protected_covers(const TvProtected *found, const char *path)
{
    g_autofree char *folded = fold(path);
    while (!g_hash_table_contains(found->covered, folded))
        if (!cut_last_name(folded))
            return false;
    return true;
}

bool tv_protected_pins(const TvProtected *found, const char *path)
{
    g_autofree char *folded = fold(path);
    return g_hash_table_contains(found->pinned, folded);
}

bool tv_protected_lies_above(const char *folder)
{
    g_autofree char *closed = g_strconcat(folder, "/", NULL);
    g_autofree char *parent = g_path_get_dirname(folder);
    if (strstr(closed, "/.git/") || is_bare_repository(folder) ||
        (g_str_has_suffix(folder, "/hooks") && is_bare_repository(parent)))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(CLIENT_CONFIGS); i++) {
        g_autofree char *config =
            g_build_filename("/", CLIENT_CONFIGS[i].name, CLIENT_CONFIGS[i].inside, NULL);
        while (cut_last_name(config) && *config)
            if (g_str_has_suffix(folder, config))
                return true;
    }
    return false;
}

void tv_protected_free(TvProtected *found)
{
    g_hash_table_unref(found->covered);
    g_hash_table_unref(found->pinned);
    g_free(found);
}
