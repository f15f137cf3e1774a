/* The set of all sandboxes: finding, describing and claiming them. */
#include "sandbox/internal.h"

#include "base/text.h"
#include "sandbox/workspace.h"

static void clear_sandbox(void *data)
{
    TvSandbox *sandbox = data;
    tv_network_free(sandbox->network);
    tv_makeup_unref(sandbox->makeup);
    g_clear_pointer(&sandbox->mounted, tv_grant_free);
    g_clear_pointer(&sandbox->access, tv_access_unref);
    tv_lease_clear(&sandbox->lease);
    g_free(sandbox->folder);
    g_free(sandbox->reason);
}

TvSandbox *tv_sandbox_ref(TvSandbox *sandbox)
{
    return g_atomic_rc_box_acquire(sandbox);
}

void tv_sandbox_unref(TvSandbox *sandbox)
{
    g_atomic_rc_box_release_full(sandbox, clear_sandbox);
}

TvSandbox *tv_sandbox_new(TvSandboxes *all, const TvHandle *handle, TvMakeup *makeup)
{
    TvSandbox *sandbox = g_atomic_rc_box_new0(TvSandbox);
    sandbox->all = all;
    sandbox->handle = *handle;
    sandbox->makeup = tv_makeup_ref(makeup);
    sandbox->folder = g_build_filename(all->state, TV_SANDBOXES_FOLDER, handle->text, NULL);
    sandbox->network = tv_network_new(sandbox);
    return sandbox;
}

static void free_all(TvSandboxes *all)
{
    g_hash_table_unref(all->sandboxes);
    g_ptr_array_unref(all->snapshots);
    g_hash_table_unref(all->volume_sizes);
    g_clear_pointer(&all->templates, tv_templates_free);
    g_clear_pointer(&all->vault, tv_vault_free);
    g_clear_pointer(&all->tally, tv_tally_free);
    tv_config_unref(all->tenants_config);
    g_clear_pointer(&all->store, tv_store_close);
    g_mutex_clear(&all->lock);
    g_cond_clear(&all->released);
    g_cond_clear(&all->closing_changed);
    g_free(all->state);
    g_free(all->drafts);
    json_decref(all->other_bytes);
    g_free(all);
}

TvSandboxes *tv_sandboxes_open(const char *state, GError **error)
{
    TvSandboxes *all = g_new0(TvSandboxes, 1);
    g_mutex_init(&all->lock);
    g_cond_init(&all->released);
    g_cond_init(&all->closing_changed);
    all->state = g_strdup(state);
    all->drafts = tv_state_drafts(state);
    all->sandboxes =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)tv_sandbox_unref);
    all->snapshots = g_ptr_array_new_with_free_func(tv_snapshot_free);
    all->volume_sizes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    all->other_bytes = json_object();
    if (!tv_storage_check_recorded(state, error) || !tv_folder_make(all->drafts, error) ||
        !(all->store = tv_store_open(state, error)) || !tv_records_load(all, error) ||
        !(all->tally = tv_tally_open(all->store, g_get_real_time(), error))) {
        free_all(all);
        return NULL;
    }
    all->vault = tv_vault_new(all->store, state);
    tv_storage_sweep_all(all);
    all->templates = tv_templates_new();
    all->pool = tv_pool_new(all->drafts);
    all->spare = tv_spare_new(all->drafts);
    tv_keeper_start(all);
    return all;
}

void tv_sandboxes_close(TvSandboxes *all)
{
    json_decref(tv_sandboxes_wind_down(all));
    tv_keeper_stop(all);
    tv_pool_free(all->pool);
    tv_spare_free(all->spare);
    tv_vm_await_all();
    free_all(all);
}

void tv_sandboxes_follow(TvSandboxes *all, const TvConfig *config)
{
    TV_LOCKED(&all->lock);
    all->idle_pause_ms = config->idle_pause_ms;
    all->disk_limit = config->snapshot_disk_mb * TV_MIB;
    if (config->whole && config->whole != all->tenants_config) {
        tv_config_unref(all->tenants_config);
        all->tenants_config = tv_config_ref(config->whole);
    }
}

int64_t tv_sandboxes_pooled(TvSandboxes *all)
{
    return tv_pool_count(all->pool);
}

static int oldest_first(const void *a, const void *b)
{
    const int64_t first = (*(TvSandbox *const *)a)->created_at;
    const int64_t second = (*(TvSandbox *const *)b)->created_at;
    return (first > second) - (first < second);
}

GPtrArray *tv_sandboxes_gather(TvSandboxes *all)
{
    GPtrArray *gathered = g_ptr_array_new_with_free_func((GDestroyNotify)tv_sandbox_unref);
    TV_LOCKED(&all->lock);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, all->sandboxes);
    for (void *sandbox = NULL; g_hash_table_iter_next(&iterator, NULL, &sandbox);)
        g_ptr_array_add(gathered, tv_sandbox_ref(sandbox));
    g_ptr_array_sort(gathered, oldest_first);
    return gathered;
}

static bool is_visible(const TvSandbox *sandbox, const TvRequester *by)
{
    return sandbox->kind == TV_SANDBOX_LASTING && !sandbox->makeup->server && sandbox->expires_at &&
           sandbox->state != TV_STATE_DESTROYED &&
           tv_makeup_is_open_to(sandbox->makeup, by, TV_SHARE_SANDBOXES);
}

static const GPtrArray *mounts_of(const TvSandbox *sandbox)
{
    return (sandbox->mounted ? sandbox->mounted : sandbox->makeup->grant)->mounts;
}

/* With no path of the host's, since a model reads it. */
static void describe_folders(const TvSandbox *sandbox, json_t *description)
{
    if (sandbox->makeup->grant->workspace)
        json_object_set_new(description, "workspace", json_string(TV_WORKSPACE_PATH));
    const GPtrArray *mounts = mounts_of(sandbox);
    if (mounts->len > 0)
        json_object_set_new(description, "mounts", json_array());
    for (guint i = 0; i < mounts->len; i++) {
        const TvMount *mount = mounts->pdata[i];
        json_array_append_new(json_object_get(description, "mounts"),
                              json_pack("{ss sb}", "path", mount->guest, "writable",
                                        mount->mode != TV_MOUNT_READ_ONLY));
    }
}

static json_t *describe(const TvSandbox *sandbox)
{
    const TvGrant *grant = sandbox->makeup->grant;
    g_autofree char *created = tv_text_time(sandbox->created_at, false);
    g_autofree char *expires = tv_text_time(sandbox->expires_at, false);
    json_t *description = json_pack(
        "{ss ss ss* ss ss sI sI sI ss ss}", "sandbox", sandbox->handle.text, "state",
        tv_state_name(sandbox->state), "reason", sandbox->reason, "image", grant->image,
        "isolation", tv_isolation_name(sandbox->isolation), "memory_mb",
        (json_int_t)grant->limits.memory_mb, "cpus", (json_int_t)grant->limits.cpus, "disk_mb",
        (json_int_t)grant->limits.disk_mb, "created_at", created, "expires_at", expires);
    describe_folders(sandbox, description);
    const TvAccess *access = sandbox->access;
    if (access && json_array_size(access->grant->allow))
        json_object_set_new(description, "allow", json_deep_copy(tv_access_rules(access)));
    if (access && access->secrets->len)
        json_object_set_new(description, "secrets", json_deep_copy(access->grant->secrets));
    return description;
}

json_t *tv_sandbox_describe(TvSandbox *sandbox)
{
    TV_LOCKED(&sandbox->all->lock);
    return describe(sandbox);
}

json_t *tv_sandboxes_list(TvSandboxes *all, const TvRequester *by, bool expired_too)
{
    json_t *list = json_array();
    g_autoptr(GPtrArray) sandboxes = tv_sandboxes_gather(all);
    TV_LOCKED(&all->lock);
    for (guint i = 0; i < sandboxes->len; i++) {
        const TvSandbox *sandbox = sandboxes->pdata[i];
        if (is_visible(sandbox, by) && tv_makeup_is_listed(sandbox->makeup, by) &&
            (expired_too || sandbox->state != TV_STATE_EXPIRED))
            json_array_append_new(list,
                                  tv_makeup_add_owner(sandbox->makeup, by, describe(sandbox)));
    }
    return list;
}

char *tv_sandboxes_find_mounting(TvSandboxes *all, const char *tenant, const char *subject,
                                 const char *source)
{
    g_autoptr(GPtrArray) sandboxes = tv_sandboxes_gather(all);
    TV_LOCKED(&all->lock);
    for (guint i = 0; i < sandboxes->len; i++) {
        const TvSandbox *sandbox = sandboxes->pdata[i];
        if (!g_str_equal(sandbox->makeup->tenant, tenant) ||
            (subject && !g_str_equal(sandbox->makeup->subject, subject)))
            continue;
        const GPtrArray *mounts = mounts_of(sandbox);
        for (guint j = 0; j < mounts->len && !tv_state_is_end(sandbox->state); j++)
            if (g_str_equal(((const TvMount *)mounts->pdata[j])->source, source))
                return g_strdup(sandbox->handle.text);
    }
    return NULL;
}

TvSandbox *tv_sandbox_find(TvSandboxes *all, const TvRequester *by, const char *handle,
                           GError **error)
{
    TV_LOCKED(&all->lock);
    TvSandbox *sandbox = g_hash_table_lookup(all->sandboxes, handle);
    if (sandbox && is_visible(sandbox, by))
        return tv_sandbox_ref(sandbox);
    g_autofree char *quoted = tv_text_printable(handle, (size_t)2 * TV_HANDLE_LENGTH);
    tv_set_error(error, TV_ERROR_NOT_FOUND,
                 "there is no sandbox %s; list the sandboxes, or create one", quoted);
    return NULL;
}

bool tv_sandbox_check_alive(TvSandbox *sandbox, GError **error)
{
    TV_LOCKED(&sandbox->all->lock);
    if (!tv_state_is_end(sandbox->state))
        return true;
    if (sandbox->kind == TV_SANDBOX_PASSING)
        return tv_fail(error, TV_ERROR_ENDED, "the sandbox has ended: %s", sandbox->reason);
    return tv_fail(error, TV_ERROR_ENDED, "sandbox %s %s: %s; create a new one",
                   sandbox->handle.text, sandbox->state == TV_STATE_LOST ? "was lost" : "has ended",
                   sandbox->reason);
}

const char *tv_sandbox_handle(const TvSandbox *sandbox)
{
    return sandbox->handle.text;
}

const TvMakeup *tv_sandbox_makeup(const TvSandbox *sandbox)
{
    return sandbox->makeup;
}

const char *tv_sandbox_folder(const TvSandbox *sandbox)
{
    return sandbox->folder;
}

TvSandboxKind tv_sandbox_kind(const TvSandbox *sandbox)
{
    return sandbox->kind;
}

TvIsolation tv_sandbox_isolation(TvSandbox *sandbox)
{
    TV_LOCKED(&sandbox->all->lock);
    return sandbox->isolation;
}

TvClaim *tv_sandbox_claim(TvSandbox *sandbox)
{
    TvSandboxes *all = sandbox->all;
    TV_LOCKED(&all->lock);
    sandbox->claimants++;
    /* The holder may be waiting for its turn. */
    if (sandbox->claimed)
        g_cond_broadcast(&all->released);
    while (sandbox->claimed)
        g_cond_wait(&all->released, &all->lock);
    sandbox->claimants--;
    sandbox->claimed = true;
    return sandbox;
}

void tv_sandbox_release(TvClaim *sandbox)
{
    TV_LOCKED(&sandbox->all->lock);
    sandbox->claimed = false;
    g_cond_broadcast(&sandbox->all->released);
}
