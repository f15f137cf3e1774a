/* Looks after sandboxes between calls: ends them in time, notices dead ones, rests idle ones.
 *
 * A guest can drag out each of these steps, so a sandbox with one due gets a thread of its own. */
#include "sandbox/internal.h"

#define ROUND_US (200 * G_TIME_SPAN_MILLISECOND)
#define ANY_NUMBER (-1)
#define REMEMBERED_US G_TIME_SPAN_DAY
#define LOOK_EVERY_MS 10000
#define LOOK_PATIENCE_MS 60000

/* Processes that use more of one CPU than this are at work, although no call waits for them. */
#define WORKING_PERCENT 20

/* So are those that move more bytes than this between two looks, as a slow download does. */
#define WORKING_BYTES 4096

#define METER_EVERY_MS 1000
#define SAVE_TALLY_EVERY_MS 10000

#define EXPIRY "its lifetime (ttl) ran out"

typedef struct {
    bool has_processes;
    bool is_working;
} Activity;

static Activity look(TvSandbox *sandbox)
{
    TV_AUTO_STREAM stream = tv_vm_ask(sandbox->vm, tv_request_new("busy"), NULL);
    const TvWait wait = {.patience_ms = LOOK_PATIENCE_MS, .cancel_fd = -1};
    if (!stream || !tv_vm_check(sandbox->vm, stream, tv_stream_await(stream, &wait), NULL))
        return (Activity){.has_processes = true};

    const TvMessage *result = tv_stream_result(stream);
    const int64_t cpu_us = CLAMP(tv_message_number(result, "cpu_us", 0), 0, INT64_MAX / 2);
    const int64_t now = tv_clock_ms();
    const bool has_processes = tv_message_number(result, "processes", 1) != 0;
    const int64_t moved = tv_network_take_recent_bytes(sandbox->network);
    /* The first look only sets the mark. */
    const bool is_working =
        has_processes &&
        (!sandbox->looked_at || moved > WORKING_BYTES ||
         cpu_us - sandbox->cpu_us > (now - sandbox->looked_at) * 10 * WORKING_PERCENT);
    sandbox->cpu_us = cpu_us;
    sandbox->looked_at = now;
    return (Activity){has_processes, is_working};
}

/* Under the lock. */
static bool is_overdue_to_pause(const TvSandbox *sandbox)
{
    const int64_t allowed = sandbox->all->idle_pause_ms;
    return allowed && tv_clock_ms() - sandbox->used_at >= allowed;
}

/* Under the lock. */
static bool needs_rest(const TvSandbox *sandbox)
{
    return sandbox->state == TV_STATE_RUNNING && sandbox->kind == TV_SANDBOX_LASTING &&
           !sandbox->makeup->server && sandbox->errands == 0 &&
           (tv_clock_ms() >= sandbox->next_look || is_overdue_to_pause(sandbox));
}

/* Returns whether to pause it now. */
static bool plan(TvSandbox *sandbox, const Activity *activity)
{
    TV_LOCKED(&sandbox->all->lock);
    const bool due = !activity->is_working && is_overdue_to_pause(sandbox);
    /* A pause that is put off, or fails, is tried again after another idle spell. */
    if (activity->is_working || due)
        sandbox->used_at = tv_clock_ms();
    sandbox->next_look = activity->has_processes ? tv_clock_ms() + LOOK_EVERY_MS : INT64_MAX;
    return due;
}

static bool still_needs_rest(TvSandbox *sandbox)
{
    TV_LOCKED(&sandbox->all->lock);
    return !sandbox->all->closing && needs_rest(sandbox);
}

static void rest(TvSandbox *sandbox)
{
    TV_CLAIMED(sandbox);
    if (!still_needs_rest(sandbox))
        return;
    const bool is_still = sandbox->dozing || tv_vm_is_unused(sandbox->vm);
    const Activity activity = is_still ? (Activity){0} : look(sandbox);
    const bool due = plan(sandbox, &activity);
    const bool holds_files =
        due && activity.has_processes && sandbox->mounts && tv_mounts_in_use(sandbox->mounts);
    g_autoptr(GError) error = NULL;
    if (due && !holds_files &&
        !tv_sandbox_put_away(sandbox, TV_WITHIN_DISK_LIMIT, TV_IN_TURN, &error))
        g_message("cannot pause %s, which is idle: %s", sandbox->handle.text, error->message);
    if (sandbox->vm && !activity.has_processes)
        tv_sandbox_doze(sandbox, NULL);
}

/* Under the lock. A hosted server is left to pause once it is idle. */
static const char *reason_to_stop(const TvSandbox *sandbox)
{
    return sandbox->state == TV_STATE_RUNNING && !sandbox->makeup->server
               ? tv_quota_reason_to_stop(sandbox)
               : NULL;
}

static void stop_if_out_of_quota(TvSandbox *sandbox)
{
    TV_CLAIMED(sandbox);
    g_mutex_lock(&sandbox->all->lock);
    const char *reason = sandbox->all->closing ? NULL : reason_to_stop(sandbox);
    g_mutex_unlock(&sandbox->all->lock);
    if (!reason || (sandbox->kind == TV_SANDBOX_LASTING &&
                    tv_sandbox_put_away(sandbox, TV_AT_ANY_COST, TV_IN_TURN, NULL)))
        return;
    TV_LOCKED(&sandbox->all->lock);
    tv_sandbox_doom(sandbox, TV_STATE_EXPIRED, reason);
}

static void park_if_due(TvSandbox *sandbox)
{
    TV_CLAIMED(sandbox);
    g_mutex_lock(&sandbox->all->lock);
    const bool is_due = !sandbox->all->closing && tv_lease_is_due_to_park(sandbox);
    g_mutex_unlock(&sandbox->all->lock);
    g_autoptr(GError) error = NULL;
    if (!is_due || tv_lease_park(sandbox, TV_IN_TURN, &error))
        return;
    g_autofree char *reason =
        g_strconcat(EXPIRY ", and it could not be paused: ", error->message, NULL);
    TV_LOCKED(&sandbox->all->lock);
    tv_sandbox_doom(sandbox, TV_STATE_EXPIRED, reason);
}

static void save_tally(TvSandboxes *all)
{
    g_autoptr(GError) error = NULL;
    if (!tv_tally_save(all->tally, &error))
        g_message("cannot record the tenants' usage: %s", error->message);
}

/* Under the lock. Begins any end that is due, and returns whether it did. */
static bool doom_if_due(TvSandbox *sandbox)
{
    const int64_t now = g_get_real_time();
    if (tv_state_is_end(sandbox->state)) {
        if (now - sandbox->ended_at < REMEMBERED_US)
            return false;
        tv_sandbox_doom(sandbox, TV_STATE_DESTROYED, NULL);
    } else if (sandbox->expires_at && now >= sandbox->expires_at &&
               !tv_lease_is_due_to_park(sandbox)) {
        tv_sandbox_doom(sandbox, TV_STATE_EXPIRED, EXPIRY);
    } else if (sandbox->state == TV_STATE_RUNNING && sandbox->vm && tv_vm_fate(sandbox->vm)) {
        tv_sandbox_doom(sandbox, TV_STATE_FAILED, tv_vm_fate(sandbox->vm));
    }
    return tv_state_is_end(sandbox->state);
}

static void tend(void *data, G_GNUC_UNUSED void *shared)
{
    g_autoptr(TvSandbox) sandbox = data;
    tv_quota_watch_volumes(sandbox);
    stop_if_out_of_quota(sandbox);
    park_if_due(sandbox);
    rest(sandbox);
    g_mutex_lock(&sandbox->all->lock);
    const TvState state = sandbox->state;
    sandbox->tended = false;
    g_mutex_unlock(&sandbox->all->lock);
    if (tv_state_is_end(state))
        tv_sandbox_end(sandbox, state, NULL);
}

/* Under the lock. */
static void hand_out_if_due(TvSandbox *sandbox)
{
    const bool is_due = doom_if_due(sandbox) || needs_rest(sandbox) || reason_to_stop(sandbox) ||
                        tv_quota_is_due_to_watch(sandbox) || tv_lease_is_due_to_park(sandbox);
    if (!is_due || sandbox->tended)
        return;
    sandbox->tended = true;
    g_thread_pool_push(sandbox->all->tenders, tv_sandbox_ref(sandbox), NULL);
}

static void *keep(void *data)
{
    TvSandboxes *all = data;
    TV_LOCKED(&all->lock);
    for (int64_t saved_at = tv_clock_ms(); !all->closing;) {
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, all->sandboxes);
        for (void *value = NULL; g_hash_table_iter_next(&iterator, NULL, &value);) {
            TvSandbox *sandbox = value;
            if (tv_clock_ms() - sandbox->metered_at >= METER_EVERY_MS)
                tv_quota_meter(sandbox);
            hand_out_if_due(sandbox);
        }
        g_cond_wait_until(&all->closing_changed, &all->lock, g_get_monotonic_time() + ROUND_US);
        /* This starts threads for any that the host had none for when they were pushed. */
        g_thread_pool_set_max_threads(all->tenders, ANY_NUMBER, NULL);
        if (tv_clock_ms() - saved_at < SAVE_TALLY_EVERY_MS)
            continue;
        saved_at = tv_clock_ms();
        g_mutex_unlock(&all->lock);
        save_tally(all);
        g_mutex_lock(&all->lock);
    }
    return NULL;
}

void tv_keeper_start(TvSandboxes *all)
{
    g_autoptr(GPtrArray) stored = tv_sandboxes_gather(all);
    for (guint i = 0; i < stored->len; i++) {
        TvSandbox *sandbox = stored->pdata[i];
        if (sandbox->state <= TV_STATE_RUNNING)
            tv_sandbox_end(sandbox, TV_STATE_LOST,
                           "the daemon was killed, or the host went down, while it ran");
        else if (doom_if_due(sandbox))
            tv_sandbox_end(sandbox, sandbox->state, NULL);
    }
    all->tenders = g_thread_pool_new(tend, NULL, ANY_NUMBER, false, NULL);
    all->keeper = g_thread_new("keeper", keep, all);
}

void tv_keeper_stop(TvSandboxes *all)
{
    g_thread_join(all->keeper);
    g_thread_pool_free(all->tenders, false, true);
    save_tally(all);
}
