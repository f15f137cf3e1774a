/* The two kinds of rest. A dozing sandbox has its CPUs stopped; a paused one is only files. */
#include "sandbox/internal.h"

#include "sandbox/hosted.h"
#include "vm/save.h"

#define TURNS_AT_ONCE 4

static char *paused_folder(const TvSandbox *sandbox)
{
    return g_build_filename(sandbox->folder, "paused", NULL);
}

bool tv_sandbox_doze(TvSandbox *sandbox, GError **error)
{
    if (!sandbox->dozing)
        sandbox->dozing = tv_vm_freeze(sandbox->vm, error);
    return sandbox->dozing;
}

void tv_sandbox_rouse(TvSandbox *sandbox)
{
    if (!sandbox->dozing)
        return;
    tv_vm_thaw(sandbox->vm);
    sandbox->dozing = false;
    TV_LOCKED(&sandbox->all->lock);
    sandbox->next_look = tv_clock_ms() + TV_DOZE_AFTER_MS;
}

static void set_paused_bytes(TvSandbox *sandbox, int64_t bytes)
{
    TV_LOCKED(&sandbox->all->lock);
    sandbox->paused_bytes = bytes;
}

static bool store(TvSandbox *sandbox, const char *draft, int64_t bytes, GError **error)
{
    g_autofree char *folder = paused_folder(sandbox);
    tv_path_remove(folder);
    if (tv_folder_make(sandbox->folder, error) && tv_folder_publish(draft, folder, error)) {
        set_paused_bytes(sandbox, bytes);
        tv_sandbox_set_state(sandbox, TV_STATE_PAUSED);
        if (tv_sandbox_record(sandbox, TV_OUTLIVE_HOST, error))
            return true;
    }
    tv_sandbox_set_state(sandbox, TV_STATE_RUNNING);
    set_paused_bytes(sandbox, 0);
    tv_path_remove(folder);
    return false;
}

static bool write_out(TvSandbox *sandbox, TvThrift thrift, GError **error)
{
    g_autoptr(TvDraft) draft = tv_saved_write(sandbox, error);
    const int64_t bytes = draft ? tv_saved_seal(draft, error) : -1;
    const int64_t reserved = thrift == TV_AT_ANY_COST ? 0 : bytes;
    bool stored = false;
    if (bytes >= 0 && tv_storage_reserve(sandbox->all, reserved, error)) {
        stored = store(sandbox, draft, bytes, error);
        tv_storage_reserve(sandbox->all, -reserved, NULL);
    }
    return stored;
}

/* One that a caller waits for goes ahead of the rest. The end of each turn brings a look at
 * `callers`, which may be NULL. */
static void take_turn(const TvSandbox *sandbox, const _Atomic int *callers)
{
    TvSandboxes *all = sandbox->all;
    TV_LOCKED(&all->lock);
    while (all->turns_taken >= TURNS_AT_ONCE && sandbox->claimants == 0 && !(callers && *callers))
        g_cond_wait(&all->released, &all->lock);
    all->turns_taken++;
}

static void end_turn(TvSandboxes *all)
{
    TV_LOCKED(&all->lock);
    all->turns_taken--;
    g_cond_broadcast(&all->released);
}

static bool put_away(TvSandbox *sandbox, TvThrift thrift, TvPace pace, const _Atomic int *callers,
                     GError **error)
{
    if (!tv_sandbox_check_alive(sandbox, error))
        return false;
    if (!sandbox->vm)
        return true;
    if (pace == TV_IN_TURN) {
        /* Dozing and rousing wait for the guest, so neither may happen in the turn. */
        if (!tv_sandbox_doze(sandbox, error))
            return false;
        take_turn(sandbox, callers);
    }
    const bool stored = tv_sandbox_check_alive(sandbox, error) && write_out(sandbox, thrift, error);
    if (pace == TV_IN_TURN)
        end_turn(sandbox->all);
    if (stored)
        tv_sandbox_drop_vm(sandbox);
    else
        tv_sandbox_rouse(sandbox);
    return stored;
}

bool tv_sandbox_put_away(TvSandbox *sandbox, TvThrift thrift, TvPace pace, GError **error)
{
    return put_away(sandbox, thrift, pace, NULL, error);
}

bool tv_sandbox_pause(TvSandbox *sandbox, GError **error)
{
    TV_CLAIMED(sandbox);
    return sandbox->lease.terms
               ? tv_lease_park(sandbox, TV_OUT_OF_TURN, error)
               : tv_sandbox_put_away(sandbox, TV_WITHIN_DISK_LIMIT, TV_OUT_OF_TURN, error);
}

bool tv_hosted_pause(TvSandbox *sandbox, const _Atomic int *callers, GError **error)
{
    TV_CLAIMED(sandbox);
    return put_away(sandbox, TV_WITHIN_DISK_LIMIT, TV_IN_TURN, callers, error);
}

static bool resume(TvSandbox *sandbox, const TvRequester *by, GError **error)
{
    g_autofree char *folder = paused_folder(sandbox);
    const bool was_parked = sandbox->lease.is_parked;
    if (tv_access_begin(sandbox, by, NULL, error) && tv_sandbox_readmit(sandbox, by, error) &&
        tv_saved_verify(folder, error) && tv_saved_restore(sandbox, by, folder, NULL, error)) {
        tv_path_remove(folder);
        set_paused_bytes(sandbox, 0);
        return true;
    }
    tv_sandbox_drop_vm(sandbox);
    tv_sandbox_set_state(sandbox, TV_STATE_PAUSED);
    if (was_parked)
        tv_lease_suspend(sandbox);
    g_prefix_error(error, "cannot resume sandbox %s: ", sandbox->handle.text);
    return false;
}

bool tv_sandbox_wake(TvSandbox *sandbox, const TvRequester *by, GError **error)
{
    if (!tv_sandbox_check_alive(sandbox, error))
        return false;
    tv_sandbox_rouse(sandbox);
    return sandbox->vm || resume(sandbox, by, error);
}

bool tv_sandbox_resume(TvSandbox *sandbox, const TvRequester *by, GError **error)
{
    TV_CLAIMED(sandbox);
    return tv_sandbox_wake(sandbox, by, error);
}

static bool put_away_for_good(TvSandbox *sandbox, GError **error)
{
    TV_CLAIMED(sandbox);
    return !tv_sandbox_check_alive(sandbox, NULL) ||
           tv_sandbox_put_away(sandbox, TV_AT_ANY_COST, TV_OUT_OF_TURN, error);
}

json_t *tv_sandboxes_wind_down(TvSandboxes *all)
{
    g_mutex_lock(&all->lock);
    all->closing = true;
    g_cond_signal(&all->closing_changed);
    g_mutex_unlock(&all->lock);

    json_t *losses = json_array();
    g_autoptr(GPtrArray) sandboxes = tv_sandboxes_gather(all);
    for (guint i = 0; i < sandboxes->len; i++) {
        TvSandbox *sandbox = sandboxes->pdata[i];
        g_autoptr(GError) error = NULL;
        if (sandbox->kind == TV_SANDBOX_PASSING ||
            (sandbox->makeup->server && !sandbox->makeup->mark)) {
            tv_sandbox_end(sandbox, TV_STATE_LOST, "the daemon was stopped");
        } else if (!put_away_for_good(sandbox, &error)) {
            g_autofree char *reason = g_strconcat(
                "it could not be paused when the daemon stopped: ", error->message, NULL);
            tv_sandbox_end(sandbox, TV_STATE_LOST, reason);
            json_array_append_new(losses,
                                  json_sprintf("%s was lost: %s", sandbox->handle.text, reason));
        }
    }
    return losses;
}
