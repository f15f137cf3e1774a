/* The guest's kernel, which every image boots with. */
#include "vm/kernel.h"

#include "base/file.h"
#include "base/manifest.h"
#include "base/stamp.h"

#define MANIFEST "kernel.json"
#define FORMAT 1

static bool read_digest(const char *folder, TvDigest *digest, GError **error)
{
    g_autoptr(json_t) manifest = tv_manifest_open(folder, MANIFEST, FORMAT, error);
    if (!manifest || !tv_manifest_file_digest(manifest, "vmlinux", &(TvDigest){0}, error))
        return false;
    *digest = tv_digest_json(manifest);
    return true;
}

/* Each new sandbox needs the digest, and only a boot needs the files. */
static bool recall_digest(const char *folder, TvDigest *digest, GError **error)
{
    static GMutex lock;
    static TvStamp last_stamp;
    static TvDigest last_digest;
    g_autofree char *path = g_build_filename(folder, MANIFEST, NULL);
    const TvStamp stamp = tv_stamp_of(path);
    TV_LOCKED(&lock);
    const bool is_known = stamp.changed_at && g_str_equal(stamp.text, last_stamp.text);
    if (!is_known && !read_digest(folder, &last_digest, error))
        return false;
    last_stamp = stamp;
    *digest = last_digest;
    return true;
}

TvKernel *tv_kernel_open(const char *folder, GError **error)
{
    TvDigest digest;
    if (!recall_digest(folder, &digest, error))
        return NULL;

    TvKernel *kernel = g_new(TvKernel, 1);
    *kernel = (TvKernel){
        .digest = digest,
        .folder = g_strdup(folder),
        .path = g_build_filename(folder, "vmlinux", NULL),
        .modules_folder = g_build_filename(folder, "modules", NULL),
    };
    return kernel;
}

bool tv_kernel_seal(const char *folder, GError **error)
{
    g_autoptr(json_t) manifest = json_object();
    g_autofree char *modules_folder = g_build_filename(folder, "modules", NULL);
    g_auto(GStrv) modules = tv_folder_list(modules_folder);
    for (char **module = modules; *module; module++) {
        g_autofree char *name = g_build_filename("modules", *module, NULL);
        if (!tv_manifest_add_file(manifest, folder, name, error))
            return false;
    }
    return tv_manifest_add_file(manifest, folder, "vmlinux", error) &&
           tv_manifest_save(manifest, folder, MANIFEST, FORMAT, error);
}

bool tv_kernel_verify(const char *folder, GError **error)
{
    return tv_manifest_verify(folder, MANIFEST, FORMAT, error);
}

void tv_kernel_free(TvKernel *kernel)
{
    if (!kernel)
        return;
    g_free(kernel->folder);
    g_free(kernel->path);
    g_free(kernel->modules_folder);
    g_free(kernel);
}
