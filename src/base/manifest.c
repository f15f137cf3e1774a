/* A versioned JSON file that lists the read-only files of its folder, with sizes and digests. */
#include "base/manifest.h"

#include "base/file.h"
#include "base/json.h"

#include <fcntl.h>

#define READ_ONLY 0444

bool tv_manifest_add_file(json_t *manifest, const char *folder, const char *file, GError **error)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    g_autofd int fd = tv_file_open(path, O_RDONLY, error);
    TvDigest digest;
    if (fd < 0 || !tv_digest_file(fd, &digest, error))
        return false;
    struct stat status;
    if (fstat(fd, &status) < 0 || fchmod(fd, READ_ONLY) < 0)
        return tv_fail_errno(error, "cannot protect %s", path);

    if (!json_object_get(manifest, "files"))
        json_object_set_new(manifest, "files", json_object());
    json_object_set_new(
        json_object_get(manifest, "files"), file,
        json_pack("{s:I, s:s}", "size", (json_int_t)status.st_size, "sha256", digest.hex));
    return true;
}

bool tv_manifest_save(json_t *manifest, const char *folder, const char *name, int format,
                      GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    json_object_set_new(manifest, "format", json_integer(format));
    return tv_json_save(path, manifest, error) &&
           (chmod(path, READ_ONLY) == 0 || tv_fail_errno(error, "cannot protect %s", path));
}

static bool check_sizes(const json_t *manifest, const char *folder, GError **error)
{
    const char *file = NULL;
    json_t *entry = NULL;
    json_object_foreach (json_object_get(manifest, "files"), file, entry) {
        g_autofree char *path = g_build_filename(folder, file, NULL);
        struct stat status;
        if (stat(path, &status) < 0)
            return tv_fail(error, TV_ERROR_DAMAGED, "%s: %s", path, g_strerror(errno));
        if (status.st_size != tv_json_integer(entry, "size", -1))
            return tv_fail(error, TV_ERROR_DAMAGED, "%s has changed its size", path);
    }
    return true;
}

json_t *tv_manifest_open(const char *folder, const char *name, int format, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GError) unreadable = NULL;
    g_autoptr(json_t) manifest = tv_json_load(path, &unreadable);
    if (!manifest) {
        tv_set_error(error, TV_ERROR_DAMAGED, "%s", unreadable->message);
        return NULL;
    }
    if (tv_json_integer(manifest, "format", 0) != format) {
        tv_set_error(error, TV_ERROR_DAMAGED, "%s is not in format %d, which this toolvm reads",
                     path, format);
        return NULL;
    }
    return check_sizes(manifest, folder, error) ? g_steal_pointer(&manifest) : NULL;
}

static bool verify_file(const json_t *manifest, const char *folder, const char *file,
                        GError **error)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    TvDigest listed;
    TvDigest found;
    if (!tv_manifest_file_digest(manifest, file, &listed, error) ||
        !tv_digest_path(path, &found, error))
        return false;
    return g_str_equal(listed.hex, found.hex) ||
           tv_fail(error, TV_ERROR_DAMAGED, "%s has changed its content", path);
}

bool tv_manifest_verify(const char *folder, const char *name, int format, GError **error)
{
    g_autoptr(json_t) manifest = tv_manifest_open(folder, name, format, error);
    if (!manifest)
        return false;
    const char *file = NULL;
    json_t *entry = NULL;
    json_object_foreach (json_object_get(manifest, "files"), file, entry)
        if (!verify_file(manifest, folder, file, error))
            return false;
    return true;
}

bool tv_manifest_file_digest(const json_t *manifest, const char *file, TvDigest *digest,
                             GError **error)
{
    const json_t *entry = json_object_get(json_object_get(manifest, "files"), file);
    return tv_digest_parse(tv_json_text(entry, "sha256"), digest) ||
           tv_fail(error, TV_ERROR_DAMAGED, "the manifest has no digest of %s", file);
}
