/* Reads and replaces a client's config file. */
#include "clients/file.h"

#include "base/file.h"
#include "workspace/repository.h"

#include <fcntl.h>
#include <stdlib.h>

bool tv_client_file_read(const char *path, char **text, GError **error)
{
    struct stat status;
    *text = NULL;
    if (lstat(path, &status) < 0 && errno == ENOENT)
        return true;
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return tv_fail(error, TV_ERROR_INVALID,
                       "%s is no plain file; name a client's config, such as .mcp.json", path);
    g_autoptr(GBytes) bytes = tv_file_load(path, TV_DOCUMENT_BYTES_MAX, error);
    g_autoptr(TvDocument) document = bytes ? tv_document_parse(path, bytes, error) : NULL;
    *text = document ? g_strdup(document->text) : NULL;
    return document != NULL;
}

TvDocument *tv_client_file_parse(const char *path, const char *text, GError **error)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(text, text ? strlen(text) : 0);
    return tv_document_parse(path, bytes, error);
}

/* Under sudo the user must not lose the file, and its group's rights must not pass to another. */
static bool keep_access(const char *path, const struct stat *old, GError **error)
{
    /* Whoever can write to the folder could have put a link in its place by now. */
    g_autofd int fd = tv_file_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, error);
    if (fd < 0)
        return false;
    const bool has_group =
        fchown(fd, old->st_uid, old->st_gid) == 0 || fchown(fd, (uid_t)-1, old->st_gid) == 0;
    return fchmod(fd, old->st_mode & (has_group ? 0777 : 0707)) == 0 ||
           tv_fail_errno(error, "cannot keep the mode of %s", path);
}

bool tv_client_file_write(const char *path, const char *text, GError **error)
{
    if (!text)
        return unlink(path) == 0 || errno == ENOENT ||
               tv_fail_errno(error, "cannot remove %s", path);
    struct stat status;
    const bool is_new = stat(path, &status) < 0;
    g_autofree char *folder = g_path_get_dirname(path);
    return tv_folder_make(folder, error) && tv_file_replace(path, text, strlen(text), error) &&
           (is_new || keep_access(path, &status, error));
}

char *tv_client_file_target(const char *path)
{
    g_autofree char *real = realpath(path, NULL);
    return real ? g_strdup(real) : g_canonicalize_filename(path, NULL);
}

bool tv_client_file_is_tracked(const char *path, bool *tracked, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!tv_repository_tracked(folder, paths, TV_WAIT_FOREVER, error))
        return false;
    *tracked = g_ptr_array_find_with_equal_func(paths, strrchr(path, '/') + 1, g_str_equal, NULL);
    return true;
}
