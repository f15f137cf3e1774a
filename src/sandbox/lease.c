/* Leases: their terms, their renewal, and parking. */
#include "sandbox/lease.h"

#include "base/json.h"
#include "base/text.h"
#include "sandbox/internal.h"

#include <inttypes.h>

static int64_t longest_life_ms(const TvSandbox *sandbox, const TvConfig *config)
{
    g_autoptr(TvGrant) grant = tv_makeup_grant_under(sandbox->makeup, config);
    return grant->limits.ttl_ms ? grant->limits.ttl_ms : TV_LIFETIME_MS_MAX;
}

void tv_lease_begin(TvSandbox *sandbox, const TvRequester *by, const TvWish *wish)
{
    if (!wish->lease)
        return;
    const int64_t life_ms = longest_life_ms(sandbox, by->config);
    TV_LOCKED(&sandbox->all->lock);
    sandbox->lease = (TvLease){
        .terms = json_deep_copy(wish->lease),
        .holders = json_array(),
        .term_ms = wish->ttl_ms ? wish->ttl_ms : MIN(TV_LEASE_TERM_MS_DEFAULT, life_ms),
        .limit_at = sandbox->created_at + life_ms * 1000,
    };
}

void tv_lease_clear(TvLease *lease)
{
    json_decref(lease->terms);
    json_decref(lease->holders);
}

json_t *tv_lease_to_json(const TvLease *lease)
{
    return lease->terms
               ? json_pack("{so so sI sI sb}", "terms", json_deep_copy(lease->terms), "holders",
                           json_deep_copy(lease->holders), "term_ms", (json_int_t)lease->term_ms,
                           "limit_at", (json_int_t)lease->limit_at, "parked", lease->is_parked)
               : NULL;
}

TvLease tv_lease_from_json(const json_t *record)
{
    return (TvLease){
        .terms = json_deep_copy(json_object_get(record, "terms")),
        .holders = json_deep_copy(json_object_get(record, "holders")),
        .term_ms = tv_json_integer(record, "term_ms", 0),
        .limit_at = tv_json_integer(record, "limit_at", 0),
        .is_parked = tv_json_flag(record, "parked"),
    };
}

static int64_t end_after(const TvLease *lease, int64_t term_ms)
{
    return MIN(g_get_real_time() + term_ms * 1000, lease->limit_at);
}

void tv_lease_run(TvSandbox *sandbox, bool is_new)
{
    TV_LOCKED(&sandbox->all->lock);
    TvLease *lease = &sandbox->lease;
    if (lease->terms && is_new)
        sandbox->expires_at = end_after(lease, lease->term_ms);
    else if (lease->is_parked)
        sandbox->expires_at = end_after(lease, MAX(lease->term_ms, TV_LEASE_TERM_MS_DEFAULT));
    lease->is_parked = false;
}

bool tv_lease_is_due_to_park(const TvSandbox *sandbox)
{
    const int64_t now = g_get_real_time();
    return tv_json_flag(sandbox->lease.terms, "pause_at_end") && sandbox->expires_at &&
           now >= sandbox->expires_at && now < sandbox->lease.limit_at &&
           !tv_state_is_end(sandbox->state);
}

void tv_lease_suspend(TvSandbox *sandbox)
{
    TV_LOCKED(&sandbox->all->lock);
    sandbox->lease.is_parked = true;
    sandbox->expires_at = sandbox->lease.limit_at;
}

bool tv_lease_park(TvSandbox *sandbox, TvPace pace, GError **error)
{
    if (!tv_sandbox_check_alive(sandbox, error))
        return false;
    if (sandbox->lease.is_parked)
        return true;
    const int64_t term_ends_at = sandbox->expires_at;
    /* First, so that no request which comes meanwhile wakes it again. */
    tv_lease_suspend(sandbox);
    if (sandbox->vm ? tv_sandbox_put_away(sandbox, TV_WITHIN_DISK_LIMIT, pace, error)
                    : tv_sandbox_record(sandbox, TV_OUTLIVE_HOST, error))
        return true;
    TV_LOCKED(&sandbox->all->lock);
    sandbox->lease.is_parked = false;
    sandbox->expires_at = term_ends_at;
    return false;
}

static void set_term(TvSandbox *sandbox, int64_t life_ms, int64_t term_ms, TvRenewal how)
{
    TV_LOCKED(&sandbox->all->lock);
    TvLease *lease = &sandbox->lease;
    lease->limit_at = sandbox->created_at + life_ms * 1000;
    const int64_t end = end_after(lease, term_ms);
    sandbox->expires_at = how == TV_RENEW_EXACTLY ? end : MAX(end, sandbox->expires_at);
}

bool tv_lease_renew(TvSandbox *sandbox, const TvRequester *by, int64_t term_ms, TvRenewal how,
                    GError **error)
{
    const int64_t life_ms = longest_life_ms(sandbox, by->config);
    if (term_ms > life_ms)
        return tv_fail(error, TV_ERROR_DENIED,
                       "a timeout of %" PRId64 " s is over the limit of %" PRId64
                       " s; ask for less, or have the user raise sandbox.ttl in toolvm's config",
                       term_ms / 1000, life_ms / 1000);
    TV_CLAIMED(sandbox);
    const bool was_parked = sandbox->lease.is_parked;
    if (!tv_sandbox_check_alive(sandbox, error))
        return false;
    if (was_parked && how == TV_RENEW_EXACTLY)
        return tv_fail(error, TV_ERROR_CONFLICT, "sandbox %s is paused; connect to it first",
                       sandbox->handle.text);
    if (was_parked && !tv_sandbox_wake(sandbox, by, error))
        return false;
    set_term(sandbox, life_ms, term_ms < 0 ? TV_LEASE_TERM_MS_DEFAULT : term_ms,
             was_parked ? TV_RENEW_EXACTLY : how);
    return tv_sandbox_record(sandbox, sandbox->vm ? TV_OUTLIVE_DAEMON : TV_OUTLIVE_HOST, error);
}

json_t *tv_lease_terms(const TvSandbox *sandbox)
{
    json_t *terms = json_deep_copy(sandbox->lease.terms);
    json_object_set_new(terms, "parked", json_boolean(sandbox->lease.is_parked));
    return terms;
}

json_t *tv_lease_describe(TvSandbox *sandbox)
{
    g_autoptr(json_t) description = tv_sandbox_describe(sandbox);
    /* To the microsecond, since lists are paged by it. */
    g_autofree char *created = tv_text_time(sandbox->created_at, true);
    json_object_set_new(description, "created_at", json_string(created));
    TV_LOCKED(&sandbox->all->lock);
    return json_object_set_new(description, "lease", tv_lease_terms(sandbox)) == 0
               ? g_steal_pointer(&description)
               : NULL;
}

json_t *tv_leases_list(TvSandboxes *all, const TvRequester *by)
{
    json_t *list = json_array();
    g_autoptr(GPtrArray) sandboxes = tv_sandboxes_gather(all);
    for (guint i = 0; i < sandboxes->len; i++) {
        g_autoptr(TvSandbox) sandbox =
            tv_sandbox_find(all, by, tv_sandbox_handle(sandboxes->pdata[i]), NULL);
        if (sandbox && tv_sandbox_check_alive(sandbox, NULL))
            json_array_append_new(list, tv_lease_describe(sandbox));
    }
    return list;
}
