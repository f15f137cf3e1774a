/* A sandbox's start and its end. */
#include "sandbox/internal.h"

#include "base/json.h"
#include "image/setup.h"
#include "sandbox/copy.h"
#include "sandbox/guest_mirrors.h"
#include "sandbox/workspace.h"
#include "vm/isolation.h"
#include "vm/room.h"

#include <inttypes.h>

static int64_t count_running(TvSandboxes *all)
{
    int64_t count = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, all->sandboxes);
    for (void *sandbox = NULL; g_hash_table_iter_next(&iterator, NULL, &sandbox);)
        count += ((const TvSandbox *)sandbox)->state <= TV_STATE_RUNNING;
    return count;
}

int64_t tv_sandboxes_running(TvSandboxes *all)
{
    TV_LOCKED(&all->lock);
    return count_running(all);
}

bool tv_sandbox_readmit(TvSandbox *sandbox, const TvRequester *by, GError **error)
{
    TvSandboxes *all = sandbox->all;
    const TvRoom room = tv_room_measure(all->drafts);
    const TvShape shape = tv_makeup_shape(sandbox->makeup);
    if (!tv_room_check(&room, &shape, error))
        return false;
    tv_quota_measure_volumes(all, by, TV_WHEN_DUE);

    TV_LOCKED(&all->lock);
    if (all->closing)
        return tv_fail(error, TV_ERROR_CONFLICT, "the daemon is stopping; try again");
    if (!tv_quota_admit(sandbox, &by->config->tenant, error))
        return false;
    if (count_running(all) >= by->config->max_sandboxes)
        return tv_fail(error, TV_ERROR_EXHAUSTED,
                       "%" PRId64 " sandboxes are running, which is the config's max_sandboxes; "
                       "destroy or pause one",
                       by->config->max_sandboxes);
    if (!tv_state_is_end(sandbox->state))
        sandbox->state = TV_STATE_STARTING;
    if (!g_hash_table_contains(all->sandboxes, sandbox->handle.text))
        g_hash_table_insert(all->sandboxes, sandbox->handle.text, tv_sandbox_ref(sandbox));
    return true;
}

TvSandbox *tv_sandbox_admit(TvSandboxes *all, const TvRequester *by, TvMakeup *makeup,
                            TvSandboxKind kind, GError **error)
{
    const TvHandle handle = tv_handle_new(TV_HANDLE_SANDBOX);
    g_autoptr(TvSandbox) sandbox = tv_sandbox_new(all, &handle, makeup);
    sandbox->kind = kind;
    sandbox->created_at = g_get_real_time();
    return tv_sandbox_readmit(sandbox, by, error) ? g_steal_pointer(&sandbox) : NULL;
}

void tv_sandbox_set_state(TvSandbox *sandbox, TvState state)
{
    TV_LOCKED(&sandbox->all->lock);
    if (!tv_state_is_end(sandbox->state))
        sandbox->state = state;
}

static void take_vm(TvSandbox *sandbox, const TvRequester *by, TvVm *vm, TvTemplate *template)
{
    TV_LOCKED(&sandbox->all->lock);
    sandbox->vm = tv_vm_ref(vm);
    sandbox->template = tv_template_ref(template);
    sandbox->isolation = template->isolation;
    g_clear_pointer(&sandbox->mounted, tv_grant_free);
    sandbox->mounted = tv_makeup_grant_under(sandbox->makeup, by->config);
    sandbox->used_at = sandbox->metered_at = tv_clock_ms();
    sandbox->next_look = sandbox->used_at + TV_DOZE_AFTER_MS;
    if (!sandbox->expires_at)
        sandbox->expires_at = g_get_real_time() + sandbox->makeup->grant->limits.ttl_ms * 1000;
}

bool tv_sandbox_run(TvSandbox *sandbox, const TvRequester *by, TvVm *vm, TvTemplate *template,
                    GError **error)
{
    const bool resumed = sandbox->expires_at != 0;
    take_vm(sandbox, by, vm, template);
    if (!tv_mounts_spare_workspace(sandbox->mounted->mounts, sandbox->makeup->grant, error) ||
        !tv_mounts_attach(vm, sandbox->mounted->mounts, sandbox->makeup, sandbox->has_base, by,
                          &sandbox->mounts, error) ||
        !tv_network_attach(sandbox->network, vm, by, error))
        return false;
    tv_lease_run(sandbox, !resumed);
    tv_sandbox_set_state(sandbox, TV_STATE_RUNNING);
    /* Or a power cut would quietly bring a resumed one back as it was when it paused. */
    return tv_sandbox_record(sandbox, resumed ? TV_OUTLIVE_HOST : TV_OUTLIVE_DAEMON, error) &&
           tv_sandbox_check_alive(sandbox, error);
}

static bool start(TvSandbox *sandbox, const TvRequester *by, const TvImage *image, GError **error)
{
    TvSandboxes *all = sandbox->all;
    g_autoptr(TvKernel) kernel = tv_setup_kernel(by->cache, error);
    TvBlueprint blueprint = {kernel, image->root_path, &image->root_digest, image->warm_up,
                             .shape = tv_makeup_shape(sandbox->makeup)};
    if (!kernel ||
        !tv_isolation_choose(tv_host_cpu(), by->config->isolation, &blueprint.isolation, error))
        return false;
    g_autoptr(TvTemplate) template =
        tv_templates_get(all->templates, by->cache, &blueprint, by->progress, error);
    if (!template)
        return false;
    const TvHabits habits = {image->user, image->workdir, tv_json_text(image->env, "PATH")};
    g_autoptr(TvVm) vm = tv_pool_take(all->pool, template, &habits, by->config->pool);
    if (!vm)
        vm = tv_spare_restore(all->spare, template, NULL, error);
    TV_CLAIMED(sandbox);
    return vm && tv_sandbox_run(sandbox, by, vm, template, error);
}

bool tv_sandbox_furnish(TvSandbox *sandbox, const TvRequester *by, GError **error)
{
    const TvGrant *grant = sandbox->makeup->grant;
    if (!tv_guest_mirrors_write(sandbox, by, error))
        return false;
    if (grant->workspace && !tv_workspace_fill(sandbox, by, error))
        return false;
    for (guint i = 0; i < grant->copies->len; i++) {
        const TvCopy *copy = grant->copies->pdata[i];
        if (!tv_copy_in(sandbox, by, copy->host, copy->guest, NULL, error))
            return false;
    }
    return true;
}

TvSandbox *tv_sandbox_create(TvSandboxes *all, const TvRequester *by, const TvWish *wish,
                             TvSandboxKind kind, GError **error)
{
    g_autoptr(TvImage) image = NULL;
    g_autoptr(TvMakeup) makeup = tv_makeup_new(by, wish, &image, error);
    g_autoptr(TvSandbox) sandbox = makeup && tv_mounts_check_grant(makeup->grant, error)
                                       ? tv_sandbox_admit(all, by, makeup, kind, error)
                                       : NULL;
    if (!sandbox)
        return NULL;
    tv_lease_begin(sandbox, by, wish);
    if (tv_access_begin(sandbox, by, wish->allow, error) && start(sandbox, by, image, error) &&
        tv_sandbox_furnish(sandbox, by, error))
        return g_steal_pointer(&sandbox);
    tv_sandbox_destroy(sandbox);
    return NULL;
}

void tv_sandbox_drop_vm(TvSandbox *sandbox)
{
    g_mutex_lock(&sandbox->all->lock);
    g_autoptr(TvVm) vm = g_steal_pointer(&sandbox->vm);
    g_mutex_unlock(&sandbox->all->lock);
    if (!vm)
        return;
    tv_vm_kill(vm);
    tv_network_detach(sandbox->network);
    if (sandbox->kind == TV_SANDBOX_LASTING)
        tv_vm_await_fate(vm);
    g_clear_pointer(&sandbox->mounts, tv_mounts_free);
    if (tv_template_shed(sandbox->template)) {
        tv_pool_shed(sandbox->all->pool, sandbox->template);
        tv_spare_shed(sandbox->all->spare, sandbox->template);
    }
    g_clear_pointer(&sandbox->template, tv_template_unref);
    sandbox->dozing = false;
    sandbox->looked_at = 0;
    TV_LOCKED(&sandbox->all->lock);
    tv_quota_meter(sandbox);
    sandbox->metered_at = 0;
}

void tv_sandbox_doom(TvSandbox *sandbox, TvState end, const char *reason)
{
    if (!tv_state_is_end(sandbox->state)) {
        sandbox->reason = g_strdup(reason);
        sandbox->ended_at = g_get_real_time();
        sandbox->paused_bytes = 0;
    }
    if (!tv_state_is_end(sandbox->state) || end == TV_STATE_DESTROYED)
        sandbox->state = end;
    if (sandbox->vm)
        tv_vm_kill(sandbox->vm);
}

/* Only under the claim, since a save that an end has overtaken may still finish. Returns whether
 * it had a base. */
static bool give_up_storage(TvSandbox *sandbox)
{
    TV_LOCKED(&sandbox->all->lock);
    const bool had_base = sandbox->has_base;
    sandbox->has_base = false;
    sandbox->paused_bytes = 0;
    return had_base;
}

void tv_sandbox_end(TvSandbox *sandbox, TvState end, const char *reason)
{
    TvSandboxes *all = sandbox->all;
    g_mutex_lock(&all->lock);
    tv_sandbox_doom(sandbox, end, reason);
    g_mutex_unlock(&all->lock);

    TV_CLAIMED(sandbox);
    tv_sandbox_drop_vm(sandbox);
    /* The files go first, since a full disk may leave no room to write the record. */
    tv_path_remove(sandbox->folder);
    g_autoptr(GError) error = NULL;
    if (!tv_sandbox_record(sandbox, TV_OUTLIVE_DAEMON, &error))
        g_message("cannot record the end of %s: %s", sandbox->handle.text, error->message);
    if (give_up_storage(sandbox))
        tv_storage_sweep_bases(all);

    TV_LOCKED(&all->lock);
    if (end == TV_STATE_DESTROYED)
        g_hash_table_remove(all->sandboxes, sandbox->handle.text);
}

void tv_sandbox_destroy(TvSandbox *sandbox)
{
    tv_sandbox_end(sandbox, TV_STATE_DESTROYED, "it was destroyed");
}

void tv_sandbox_give_back(TvBorrowed *sandbox)
{
    if (sandbox->kind == TV_SANDBOX_PASSING)
        tv_sandbox_destroy(sandbox);
    tv_sandbox_unref(sandbox);
}
