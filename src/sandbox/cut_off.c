/* Stops all that runs for one subject. */
#include "sandbox/cut_off.h"

#include "sandbox/internal.h"

static bool put_away(TvSandbox *sandbox)
{
    if (sandbox->kind == TV_SANDBOX_PASSING || (sandbox->makeup->server && !sandbox->makeup->mark))
        return false;
    TV_CLAIMED(sandbox);
    if (!tv_sandbox_put_away(sandbox, TV_AT_ANY_COST, TV_OUT_OF_TURN, NULL))
        return false;
    /* One that still waits for its VM has nothing to save, and would go on to run. */
    TV_LOCKED(&sandbox->all->lock);
    return sandbox->state == TV_STATE_PAUSED;
}

json_t *tv_sandboxes_cut_off(TvSandboxes *all, const char *tenant, const char *subject,
                             bool destroy)
{
    json_t *handles = json_array();
    g_autoptr(GPtrArray) sandboxes = tv_sandboxes_gather(all);
    for (guint i = 0; i < sandboxes->len; i++) {
        TvSandbox *sandbox = sandboxes->pdata[i];
        if ((tenant && !g_str_equal(sandbox->makeup->tenant, tenant)) ||
            !g_str_equal(sandbox->makeup->subject, subject) ||
            !tv_sandbox_check_alive(sandbox, NULL))
            continue;
        json_array_append_new(handles, json_string(sandbox->handle.text));
        if (destroy)
            tv_sandbox_destroy(sandbox);
        else if (!put_away(sandbox))
            tv_sandbox_end(sandbox, TV_STATE_LOST, "its owner was disabled");
    }
    return handles;
}
