/* What git knows about a folder on the host. */
#include "workspace/repository.h"

#include "base/file.h"
#include "base/program.h"
#include "workspace/git.h"
#include "workspace/root.h"

#include <stdlib.h>

#define INDEX_BYTES_MAX ((size_t)256 << 20)

typedef struct {
    char *top; /* NULL outside a repository */
    char *git_directory;
    const char *below; /* the path from the top to the folder */
} Repository;

static void clear_repository(Repository *repository)
{
    g_free(repository->top);
    g_free(repository->git_directory);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Repository, clear_repository)

/* Follows links. What is missing, or no regular file, reads as empty. */
static GBytes *read_file(const char *folder, const char *name, size_t limit, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *real = realpath(path, NULL);
    if (!real)
        return g_bytes_new(NULL, 0);
    g_autofree char *parent = g_path_get_dirname(real);
    g_auto(TvRoot) root = TV_ROOT_INIT;
    return tv_root_open(&root, parent, error)
               ? tv_root_read(&root, tv_path_name(real), limit, error)
               : NULL;
}

char *tv_repository_pointer(const char *folder, const char *name, const char *label)
{
    g_autoptr(GBytes) file = read_file(folder, name, PATH_MAX, NULL);
    if (!file || g_bytes_get_size(file) == 0)
        return NULL;
    g_autofree char *line = g_strndup(g_bytes_get_data(file, NULL), g_bytes_get_size(file));
    return g_str_has_prefix(line, label)
               ? g_canonicalize_filename(g_strchomp(line + strlen(label)), folder)
               : NULL;
}

static Repository find_repository(const char *folder)
{
    for (g_autofree char *top = g_strdup(folder); *top; *strrchr(top, '/') = '\0') {
        g_autofree char *marker = g_build_filename(top, ".git", NULL);
        char *found = g_file_test(marker, G_FILE_TEST_IS_DIR)
                          ? g_steal_pointer(&marker)
                          : tv_repository_pointer(top, ".git", "gitdir: ");
        const char *rest = folder + strlen(top);
        if (found)
            return (Repository){g_steal_pointer(&top), found, rest + (*rest == '/')};
    }
    return (Repository){0};
}

static bool add_file(TvIgnore *rules, const char *folder, const char *name, GError **error)
{
    g_autoptr(GBytes) file = read_file(folder, name, TV_IGNORE_BYTES_MAX, error);
    if (!file)
        return false;
    if (tv_ignore_add(rules, file, error))
        return true;
    g_prefix_error(error, "cannot use %s/%s: ", folder, name);
    return false;
}

static bool add_global_rules(TvIgnore *rules, GError **error)
{
    g_autofree char *usual = g_build_filename(g_get_user_config_dir(), "git", "ignore", NULL);
    const char *const ask[] = {"git",    "--git-dir=/dev/null", "config",
                               "--null", "--type=path",         "--default",
                               usual,    "core.excludesFile",   NULL};
    g_autofree char *path = NULL;
    if (!tv_program_run(ask, &path, error))
        return false;
    g_autofree char *absolute = g_canonicalize_filename(path, g_get_home_dir());
    g_autofree char *folder = g_path_get_dirname(absolute);
    return add_file(rules, folder, tv_path_name(absolute), error);
}

static bool add_repository_rules(TvIgnore *rules, const Repository *repository, GError **error)
{
    g_autofree char *common = tv_repository_pointer(repository->git_directory, "commondir", "");
    if (!add_file(rules, common ? common : repository->git_directory, "info/exclude", error))
        return false;

    g_autoptr(GString) folder = g_string_new(repository->top);
    g_auto(GStrv) names = g_strsplit(repository->below, "/", -1);
    for (char **name = names; *name; name++) {
        /* The user named this folder, so a rule such as "*" above it does not empty it. */
        if (!add_file(rules, folder->str, ".gitignore", error) ||
            !tv_ignore_admit(rules, *name, error))
            return false;
        tv_ignore_enter(rules, *name);
        g_string_append_printf(folder, "/%s", *name);
    }
    return true;
}

TvIgnore *tv_repository_rules(const char *folder, GError **error)
{
    g_autoptr(TvIgnore) rules = tv_ignore_new();
    g_auto(Repository) repository = find_repository(folder);
    if (!add_global_rules(rules, error) ||
        (repository.top && !add_repository_rules(rules, &repository, error)))
        return NULL;
    return g_steal_pointer(&rules);
}

static void append_below(GMappedFile *listing, const char *below, GPtrArray *paths)
{
    const char *bytes = g_mapped_file_get_contents(listing);
    const size_t size = g_mapped_file_get_length(listing);
    const size_t skipped = *below ? strlen(below) + 1 : 0;
    for (size_t at = 0, length = 0; at < size; at += length + 1) {
        length = strnlen(bytes + at, size - at);
        g_autofree char *path = g_strndup(bytes + at, length);
        if (length > skipped && length - skipped <= TV_WORKSPACE_PATH_MAX &&
            tv_path_within(path, below))
            g_ptr_array_add(paths, g_strdup(path + skipped));
    }
}

bool tv_repository_tracked(const char *folder, GPtrArray *paths, const TvWait *wait, GError **error)
{
    g_auto(Repository) repository = find_repository(folder);
    if (!repository.top)
        return true;
    g_autoptr(GBytes) index = read_file(repository.git_directory, "index", INDEX_BYTES_MAX, error);
    if (!index || g_bytes_get_size(index) == 0)
        return index != NULL;
    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    g_autofd int input = tv_file_of_bytes(index, error);
    g_autofd int output = input < 0 ? -1 : tv_file_of_bytes(nothing, error);
    if (output < 0)
        return false;

    g_autoptr(GError) failure = NULL;
    if (!tv_git_run("GIT_INDEX_FILE=/proc/self/fd/0 exec git -c core.sparseCheckout=true "
                    "-c core.sparseCheckoutCone=true -c index.sparse=true ls-files -z --sparse",
                    input, output, wait, &failure)) {
        /* With no list, less is copied, never more. */
        if (g_error_matches(failure, TV_ERROR, TV_ERROR_DAMAGED))
            return true;
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    g_autoptr(GMappedFile) listing = g_mapped_file_new_from_fd(output, false, error);
    if (listing)
        append_below(listing, repository.below, paths);
    return listing != NULL;
}
