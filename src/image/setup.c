/* Makes the default image and the kernel, in a cache that several processes may share. */
#include "image/setup.h"

#include "base/file.h"
#include "base/program.h"
#include "base/units.h"
#include "image/recipe.h"

#include <sys/statvfs.h>

/* All in the cache's setup/ folder, which only the holder of the lock writes to. A number in a name
 * goes up when the recipe changes, so that several releases can share a cache. */
#define KERNEL_FOLDER "kernel-1"
#define IMAGE_FOLDER "image-1"
#define STATUS_FILE "status" /* the step under way, or why the last try failed */

#define DEFAULT_PATH                                                                               \
    "/home/user/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

#define FAILED_PREFIX "set-up failed: "
#define STATUS_MAX 4096
#define SPACE_NEEDED (2 * TV_GIB)

typedef struct {
    const char *title;
    const char *folder;
    TvRecipe recipe;
    bool (*seal)(const char *folder, GError **error);
    bool (*verify)(const char *folder, GError **error);
} Part;

static bool seal_default_image(const char *folder, GError **error)
{
    static const char SETTINGS[] =
        "{\"user\": \"user\", \"workdir\": \"/home/user\","
        " \"env\": {\"HOME\": \"/home/user\", \"USER\": \"user\", \"LOGNAME\": \"user\","
        "  \"SHELL\": \"/bin/bash\", \"LANG\": \"C.UTF-8\","
        "  \"PATH\": \"" DEFAULT_PATH "\"},"
        " \"warm_up\": \"export LANG=C.UTF-8 PATH=" DEFAULT_PATH "; cd /home/user; "
        "bash -c 'for tool in true echo env cat ls mkdir rm cp mv head tail wc sleep grep sed "
        "find; do env $tool --version; done; ls; id user; python3 -c pass' >/dev/null\"}";
    g_autoptr(json_t) settings = json_loads(SETTINGS, 0, NULL);
    return tv_image_seal(folder, settings, error);
}

static const Part PARTS[] = {
    {"kernel", KERNEL_FOLDER, TV_RECIPE_KERNEL, tv_kernel_seal, tv_kernel_verify},
    {"default image", IMAGE_FOLDER, TV_RECIPE_IMAGE, seal_default_image, tv_image_verify},
};

static char *setup_path(const char *cache, const char *name)
{
    return g_build_filename(cache, "setup", name, NULL);
}

static bool is_made(const char *cache, const char *name)
{
    g_autofree char *path = setup_path(cache, name);
    return access(path, F_OK) == 0;
}

static int take_lock(const char *cache, bool wait, GError **error)
{
    g_autofree char *folder = setup_path(cache, NULL);
    g_autofree char *path = setup_path(cache, TV_SETUP_LOCK);
    return tv_folder_make(folder, error) ? tv_file_lock(path, wait, error) : -1;
}

static void write_status(const char *cache, const char *text)
{
    g_autofree char *path = setup_path(cache, STATUS_FILE);
    g_file_set_contents(path, text, -1, NULL);
}

static char *read_status(const char *cache)
{
    g_autofree char *path = setup_path(cache, STATUS_FILE);
    g_autoptr(GBytes) text = tv_file_load(path, STATUS_MAX, NULL);
    if (!text || g_bytes_get_size(text) == 0)
        return g_strdup("Starting");
    return g_utf8_make_valid(g_bytes_get_data(text, NULL), (gssize)g_bytes_get_size(text));
}

static bool check_space(const char *cache, GError **error)
{
    struct statvfs disk;
    g_autofree char *folder = g_canonicalize_filename(cache, NULL);
    while (statvfs(folder, &disk) < 0) {
        if (errno != ENOENT)
            return tv_fail_errno(error, "cannot use the cache %s", cache);
        char *parent = g_path_get_dirname(folder);
        g_free(folder);
        folder = parent;
    }
    if (disk.f_flag & ST_NOEXEC)
        return tv_fail(error, TV_ERROR_HOST,
                       "%s is on a disk mounted noexec; point $TOOLVM_CACHE at another", cache);

    const int64_t room = (int64_t)(disk.f_bavail * disk.f_frsize);
    if (room >= SPACE_NEEDED)
        return true;
    g_autofree char *has = tv_size_format(room);
    g_autofree char *needs = tv_size_format(SPACE_NEEDED);
    return tv_fail(error, TV_ERROR_EXHAUSTED,
                   "the disk of %s has %s free and set-up needs %s; free some space, or point "
                   "$TOOLVM_CACHE at another disk",
                   cache, has, needs);
}

bool tv_setup_check_host(const char *cache, GError **error)
{
    return tv_recipe_check_host(error) &&
           (is_made(cache, IMAGE_FOLDER) || check_space(cache, error));
}

static bool make_part(const char *cache, const Part *part, const TvProgress *progress,
                      GError **error)
{
    g_autofree char *parent = setup_path(cache, NULL);
    g_autofree char *folder = setup_path(cache, part->folder);
    if (is_made(cache, part->folder)) {
        g_autoptr(GError) damage = NULL;
        if (part->verify(folder, &damage))
            return true;
        tv_progress(progress, "Making the %s again: %s", part->title, damage->message);
    }
    if (!tv_recipe_check_host(error) || !check_space(cache, error))
        return false;

    g_autoptr(TvDraft) draft = tv_draft_new(parent, error);
    if (!draft ||
        !tv_recipe_run(part->recipe, draft, &(TvRecipeCaller){progress, .cancel_fd = -1}, error))
        return false;
    g_autofree char *result = g_build_filename(draft, "out", NULL);
    if (!part->seal(result, error))
        return false;
    tv_path_remove(folder);
    return tv_folder_publish(result, folder, error);
}

typedef struct {
    const char *cache;
    const TvProgress *caller;
} Audience;

static void report_to_all(const char *message, void *data)
{
    const Audience *audience = data;
    write_status(audience->cache, message);
    tv_progress(audience->caller, "%s", message);
}

static bool make_parts(const char *cache, const TvProgress *progress, GError **error)
{
    const TvProgress to_all = {report_to_all, &(Audience){cache, progress}};
    for (size_t i = 0; i < G_N_ELEMENTS(PARTS); i++) {
        if (!make_part(cache, &PARTS[i], &to_all, error)) {
            g_prefix_error(error, "cannot make the %s: ", PARTS[i].title);
            return false;
        }
    }
    return true;
}

bool tv_setup_run(const char *cache, const TvProgress *progress, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autofd int lock = take_lock(cache, false, &failure);
    if (g_error_matches(failure, TV_ERROR, TV_ERROR_CONFLICT)) {
        tv_progress(progress, "Waiting for the set-up that is already under way");
        g_clear_error(&failure);
        lock = take_lock(cache, true, &failure);
    }
    if (lock >= 0) {
        g_autofree char *folder = setup_path(cache, NULL);
        tv_draft_sweep(folder);
        if (make_parts(cache, progress, &failure)) {
            g_autofree char *status = setup_path(cache, STATUS_FILE);
            unlink(status);
            return true;
        }
        g_autofree char *reason = g_strconcat(FAILED_PREFIX, failure->message, NULL);
        write_status(cache, reason);
    }
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

char *tv_setup_folder(const char *cache, bool of_kernel)
{
    return setup_path(cache, of_kernel ? KERNEL_FOLDER : IMAGE_FOLDER);
}

bool tv_setup_cancel(void)
{
    return tv_recipe_cancel();
}

char *tv_setup_in_background(const char *cache)
{
    g_autoptr(GError) error = NULL;
    g_autofd int lock = take_lock(cache, false, &error);
    g_autofree char *status = read_status(cache);
    if (lock >= 0) {
        write_status(cache, "");
        if (tv_setup_check_host(cache, &error))
            tv_program_start_self((const char *[]){"toolvm", "setup", NULL}, "TOOLVM_CACHE", cache,
                                  NULL, &error);
    }

    if (error && !g_error_matches(error, TV_ERROR, TV_ERROR_CONFLICT))
        return g_strconcat(FAILED_PREFIX, error->message, NULL);
    if (g_str_has_prefix(status, FAILED_PREFIX))
        return g_strdup_printf("the last %s. Another try has started", status);
    return g_strdup_printf("toolvm is making its default image, which it does once and takes a few "
                           "minutes (now: %s); try again shortly",
                           lock >= 0 ? "Starting" : status);
}

/* The folder of a part, or NULL until both are made. */
static char *made_folder(const char *cache, const char *name, GError **error)
{
    if (is_made(cache, KERNEL_FOLDER) && is_made(cache, IMAGE_FOLDER))
        return setup_path(cache, name);
    tv_set_error(error, TV_ERROR_NO_SETUP,
                 "the default image is yet to be made; run `toolvm setup`");
    return NULL;
}

TvImage *tv_setup_image(const char *cache, GError **error)
{
    g_autofree char *folder = made_folder(cache, IMAGE_FOLDER, error);
    TvImage *image = folder ? tv_image_open(folder, error) : NULL;
    if (folder && !image)
        g_prefix_error(error, "the default image is damaged, and `toolvm setup` repairs it: ");
    return image;
}

TvKernel *tv_setup_kernel(const char *cache, GError **error)
{
    g_autofree char *folder = made_folder(cache, KERNEL_FOLDER, error);
    TvKernel *kernel = folder ? tv_kernel_open(folder, error) : NULL;
    if (folder && !kernel)
        g_prefix_error(error, TV_KERNEL_DAMAGED);
    return kernel;
}
