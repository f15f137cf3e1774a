/* A saved sandbox: a folder with what differs from its base. */
#include "sandbox/internal.h"

#include "base/json.h"
#include "base/manifest.h"
#include "image/setup.h"
#include "vm/isolation.h"
#include "vm/save.h"

#include <fcntl.h>

#define MANIFEST "saved.json"
#define FORMAT 1
#define PAST "files/" TV_ACCESS_FILE

static const char *const FILES[] = {TV_SAVED_DEVICES, TV_SAVED_MEMORY, TV_SAVED_DISK};

TvBase tv_sandbox_base(TvSandbox *sandbox)
{
    TV_LOCKED(&sandbox->all->lock);
    return (TvBase){sandbox->template_digest, sandbox->makeup->root};
}

void tv_sandbox_set_base(TvSandbox *sandbox, const TvBase *base)
{
    TV_LOCKED(&sandbox->all->lock);
    sandbox->template_digest = base->template;
    sandbox->has_base = true;
}

TvDraft *tv_saved_write(TvSandbox *sandbox, GError **error)
{
    TvSandboxes *all = sandbox->all;
    if (!tv_store_check_in_place(all->store, error))
        return NULL;
    const TvBase base = {sandbox->template->digest, sandbox->makeup->root};
    tv_sandbox_set_base(sandbox, &base);
    g_autoptr(GError) failure = NULL;
    g_autoptr(TvDraft) draft = tv_draft_new(all->drafts, &failure);
    if (draft && tv_base_keep(all->state, &base, sandbox->template, &failure) &&
        tv_sandbox_doze(sandbox, &failure) && tv_vm_save(sandbox->vm, draft, &failure))
        return g_steal_pointer(&draft);
    /* If it has ended meanwhile, that is the cause. */
    if (tv_sandbox_check_alive(sandbox, error))
        g_propagate_prefixed_error(error, g_steal_pointer(&failure),
                                   "cannot save sandbox %s: ", sandbox->handle.text);
    return NULL;
}

static int open_part(const char *folder, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return tv_file_open(path, O_RDONLY, error);
}

/* A disk's holes cost nothing. */
static int64_t bytes_held(const char *folder, const char *name)
{
    g_autofd int fd = open_part(folder, name, NULL);
    int64_t bytes = 0;
    for (off_t start = 0, end = 0; tv_file_next_data(fd, &start, &end); start = end)
        bytes += end - start;
    return bytes;
}

int64_t tv_saved_seal(const char *folder, GError **error)
{
    g_autoptr(json_t) manifest = json_object();
    int64_t bytes = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++) {
        if (!tv_manifest_add_file(manifest, folder, FILES[i], error))
            return -1;
        bytes += bytes_held(folder, FILES[i]);
    }
    /* Were this one lost unnoticed, a copy would get back what the sandbox had given up. */
    g_autofree char *past = g_build_filename(folder, PAST, NULL);
    if (access(past, F_OK) == 0 && !tv_manifest_add_file(manifest, folder, PAST, error))
        return -1;
    return tv_manifest_save(manifest, folder, MANIFEST, FORMAT, error) ? bytes : -1;
}

bool tv_saved_verify(const char *folder, GError **error)
{
    if (tv_manifest_verify(folder, MANIFEST, FORMAT, error))
        return true;
    g_prefix_error(error, "its saved state is damaged, or from a newer toolvm; restore it from a "
                          "backup, or upgrade this one: ");
    return false;
}

bool tv_saved_link_files(const char *from, const char *to, GError **error)
{
    g_auto(GStrv) names = tv_folder_list(from);
    for (char **name = names; *name; name++) {
        g_autofree char *source = g_build_filename(from, *name, NULL);
        g_autofree char *target = g_build_filename(to, *name, NULL);
        if (!g_file_test(source, G_FILE_TEST_IS_REGULAR))
            continue;
        if (!tv_folder_make(to, error))
            return false;
        if (link(source, target) < 0)
            return tv_fail_errno(error, "cannot link %s", source);
    }
    return true;
}

static TvVm *restore_vm(const TvSandboxes *all, TvTemplate *template, const char *root_path,
                        const char *folder, GError **error)
{
    g_autofree char *devices_path = g_build_filename(folder, TV_SAVED_DEVICES, NULL);
    g_autoptr(GBytes) devices = tv_file_load(devices_path, TV_SAVED_DEVICES_MAX, error);
    g_autofd int changes = devices ? open_part(folder, TV_SAVED_MEMORY, error) : -1;
    g_autofd int disk = changes >= 0 ? open_part(folder, TV_SAVED_DISK, error) : -1;
    const TvSavedVm saved = {root_path, devices, changes, disk};
    return disk >= 0 ? tv_spare_restore(all->spare, template, &saved, error) : NULL;
}

/* For memory that this host can no longer load: the saved disk gets a template of its own. */
static bool boot_disk(TvSandbox *sandbox, const TvRequester *by, TvBlueprint *blueprint,
                      const char *folder, GError **error)
{
    const TvSandboxes *all = sandbox->all;
    g_autoptr(TvKernel) kernel = tv_setup_kernel(by->cache, error);
    g_autofd int disk = kernel ? open_part(folder, TV_SAVED_DISK, error) : -1;
    g_autoptr(TvDraft) draft = disk >= 0 ? tv_draft_new(all->drafts, error) : NULL;
    blueprint->kernel = kernel;
    if (!draft || !tv_template_build(blueprint, disk, draft, error))
        return false;
    g_autoptr(TvTemplate) template = tv_template_open(draft, blueprint->root_path, error);
    g_autoptr(TvVm) vm = template ? tv_template_restore(template, all->drafts, error) : NULL;
    if (!vm || !tv_sandbox_run(sandbox, by, vm, template, error))
        return false;
    tv_progress(by->warnings,
                "Sandbox %s was saved under another QEMU, CPU or isolation, so it has booted "
                "afresh: its files are kept, and its processes and variables are gone",
                sandbox->handle.text);
    return true;
}

static bool is_outdated(const TvTemplate *template)
{
    TvDigest engine;
    return tv_template_engine(template->isolation, &engine, NULL) &&
           g_strcmp0(engine.hex, tv_json_text(template->manifest, "engine")) != 0;
}

bool tv_saved_restore(TvSandbox *sandbox, const TvRequester *by, const char *folder,
                      TvTemplate *template, GError **error)
{
    const TvSandboxes *all = sandbox->all;
    const TvBase base = tv_sandbox_base(sandbox);
    g_autofree char *root_path = tv_base_root_path(all->state, &base);
    TvBlueprint blueprint = {.root_path = root_path,
                             .root_digest = &base.root,
                             .shape = tv_makeup_shape(sandbox->makeup)};
    g_autoptr(TvTemplate) kept = NULL;
    if (!tv_isolation_choose(tv_host_cpu(), by->config->isolation, &blueprint.isolation, error) ||
        (!template &&
         !(template = kept = tv_templates_get_kept(all->templates, all->state, &base, error))))
        return false;
    if (!tv_template_suits(template, tv_host_cpu(), blueprint.isolation))
        return boot_disk(sandbox, by, &blueprint, folder, error);

    g_autoptr(GError) failure = NULL;
    g_autoptr(TvVm) vm = restore_vm(all, template, root_path, folder, &failure);
    if (vm)
        return tv_sandbox_run(sandbox, by, vm, template, error);
    /* Any other failure may pass, and must not cost the processes. */
    if (failure->code != TV_ERROR_EXHAUSTED && is_outdated(template))
        return boot_disk(sandbox, by, &blueprint, folder, error);
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}
