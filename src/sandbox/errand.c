/* One request to a sandbox's agent. */
#include "sandbox/errand.h"

#include "sandbox/internal.h"

static void count_errand(TvSandbox *sandbox, int change)
{
    TV_LOCKED(&sandbox->all->lock);
    sandbox->errands += change;
    sandbox->used_at = tv_clock_ms();
    sandbox->next_look = sandbox->used_at + TV_DOZE_AFTER_MS;
}

bool tv_errand_begin(TvErrand *errand, TvSandbox *sandbox, const TvRequester *by,
                     TvMessage *request, GError **error)
{
    TV_AUTO_MESSAGE owned = request;
    TV_CLAIMED(sandbox);
    if (!tv_sandbox_wake(sandbox, by, error) || !tv_network_furnish(sandbox->network, by, error))
        return false;
    *errand = (TvErrand){tv_sandbox_ref(sandbox), tv_vm_ref(sandbox->vm),
                         .wait = {.patience_ms = TV_ERRAND_PATIENCE_MS, .cancel_fd = by->cancel_fd},
                         by->warnings, tv_notices_mark(tv_network_notices(sandbox->network))};
    count_errand(sandbox, +1);
    errand->stream = tv_vm_ask(errand->vm, tv_message_steal(&owned), error);
    return errand->stream != NULL;
}

static bool was_paused(const TvErrand *errand)
{
    TV_CLAIMED(errand->sandbox);
    return errand->sandbox->vm != errand->vm && tv_sandbox_check_alive(errand->sandbox, NULL);
}

bool tv_errand_check(const TvErrand *errand, TvFlow flow, GError **error)
{
    if (flow != TV_FLOW_BROKEN)
        return tv_vm_check(errand->vm, errand->stream, flow, error);
    const char *fate = tv_vm_await_fate(errand->vm);
    if (was_paused(errand))
        return tv_fail(error, TV_ERROR_CONFLICT,
                       "the sandbox was paused, which ended this call; see what it had done, and "
                       "call again");
    tv_sandbox_end(errand->sandbox, TV_STATE_FAILED, fate);
    return tv_sandbox_check_alive(errand->sandbox, error);
}

bool tv_errand_finish(const TvErrand *errand, GError **error)
{
    return tv_errand_check(errand, tv_stream_await(errand->stream, &errand->wait), error);
}

void tv_errand_clear(TvErrand *errand)
{
    if (!errand->sandbox)
        return;
    tv_stream_clear(&errand->stream);
    tv_notices_tell(tv_network_notices(errand->sandbox->network), errand->notices_mark,
                    errand->warnings);
    count_errand(errand->sandbox, -1);
    g_clear_pointer(&errand->vm, tv_vm_unref);
    g_clear_pointer(&errand->sandbox, tv_sandbox_unref);
}
