/* The only way in. */
#include "gate/gate.h"

#include "base/json.h"
#include "base/metrics.h"
#include "gate/approvals_home.h"
#include "gate/authorize.h"
#include "gate/envelope.h"
#include "gate/identity.h"
#include "gate/limits.h"
#include "gate/merge.h"
#include "gate/ops/ops.h"
#include "gate/repeats.h"
#include "gate/screen.h"
#include "gate/sharing.h"
#include "gate/standing.h"
#include "gate/taint.h"
#include "gate/tasks.h"
#include "gate/templates/builds.h"
#include "gate/templates/shelf.h"
#include "gate/templates/uploads.h"
#include "gate/traffic.h"
#include "sandbox/quota.h"
#include "servers/servers.h"
#include "vm/isolation.h"

typedef struct TvKept Kept;

static void release_kept(Kept *kept)
{
    if (kept->data && kept->free)
        kept->free(kept->data);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Kept, release_kept)

static bool find_sandbox(TvCall *call, GError **error)
{
    for (const TvField *field = call->operation->arguments; field && field->name; field++) {
        const char *handle = tv_json_text(call->arguments, field->name);
        if (field->type != TV_TYPE_SANDBOX || !handle)
            continue;
        call->sandbox = tv_sandbox_find(call->sandboxes, &call->by, handle, error);
        if (call->sandbox)
            tv_call_note(call, call->sandbox);
        else if (tv_handle_parse(handle, NULL))
            tv_call_note_handle(call, handle);
        return call->sandbox != NULL;
    }
    return true;
}

/* *checked holds the arguments that the call then points to. */
static bool understand(TvCall *call, json_t **checked, GError **error)
{
    const TvOperation *operation = call->operation;
    *checked =
        tv_schema_check(operation->arguments, call->arguments, call->role != TV_ROLE_AGENT, error);
    if (!*checked)
        return false;
    call->arguments = *checked;
    tv_intent_clear(call->intent);
    tv_intent_init(call->intent, operation, *checked);
    if (!tv_round_open(call->round, &call->by, operation->name, *checked, error) ||
        !find_sandbox(call, error))
        return false;
    tv_intent_restate(call->intent, call);
    return !operation->resolve || operation->resolve(call, call->intent, error);
}

/* Scanning comes first, so that the policy judges what redaction has left. */
static bool decide(const TvCall *call, json_t *checked, TvConsent *consent, GError **error)
{
    return (!call->intent->server || call->intent->exempt ||
            tv_quota_check_time(call->sandboxes, &call->by, error)) &&
           tv_screen_arguments(call, checked, error) &&
           (!call->operation->permit || call->operation->permit(call, error)) &&
           tv_authorize(call, consent, error);
}

int64_t tv_gate_record(const TvCall *call, const GError *refusal, GError **error)
{
    g_autoptr(json_t) envelope = tv_envelope_decision(call, refusal);
    const TvAuditLinks links = {call->trace->handles, call->by.context};
    return tv_audit_append(call->gate->audit, envelope, &links, error);
}

static json_t *run(const TvCall *call, GError **error)
{
    if (!tv_taint_begin(call, error))
        return NULL;
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) result = call->operation->handle(call, &failure);
    if (result && call->operation->merges)
        tv_merge_lists(call, result);
    tv_screen_outcome(call, &result, &failure);
    if (!tv_taint_end(call, error))
        return NULL;
    if (!result)
        g_propagate_error(error, g_steal_pointer(&failure));
    return g_steal_pointer(&result);
}

static json_t *carry_out(const TvCall *call, const TvConsent *consent, int64_t decision,
                         GError **error)
{
    tv_repeats_note(call->gate->repeats, call, tv_clock_ms());
    g_autoptr(GError) failure = NULL;
    json_t *result = run(call, &failure);
    if (g_error_matches(failure, TV_ERROR, TV_ERROR_NEEDS_INPUT))
        tv_hold_extend(call, consent);
    g_autoptr(json_t) envelope = tv_envelope_outcome(call, result, failure);
    g_autoptr(GError) unwritten = NULL;
    /* It has happened, and the caller must learn how. */
    if (!tv_audit_append(call->gate->audit, envelope,
                         &(TvAuditLinks){call->trace->handles, call->by.context, decision},
                         &unwritten))
        tv_progress(call->by.warnings, "the audit log lacks this call's outcome: %s",
                    unwritten->message);
    if (!result)
        g_propagate_error(error, g_steal_pointer(&failure));
    return result;
}

/* Only to name it in the log, which is not worth opening /dev/kvm for each call. A new VM makes its
 * own choice, and the record of its call then has that. */
static TvIsolation usual_isolation(TvIsolation wanted)
{
    static _Atomic TvIsolation known[TV_ISOLATION_EMULATED + 1];
    TvIsolation chosen = known[wanted];
    if (!chosen && tv_isolation_choose(tv_host_cpu(), wanted, &chosen, NULL))
        known[wanted] = chosen;
    return known[wanted];
}

static json_t *pass_through(const TvGate *gate, const TvCall *call, GError **error)
{
    g_autoptr(json_t) handles = json_array();
    g_autoptr(json_t) exposed = json_object();
    g_autoptr(json_t) facts = json_pack("{ss*}", "via", call->via);
    g_autoptr(TvContact) contact = tv_contact_new(gate->taints);
    TvTrace trace = {handles, exposed, .isolation = usual_isolation(call->by.config->isolation),
                     .facts = facts, .contact = contact};
    g_auto(TvIntent) intent = {0};
    tv_intent_init(&intent, call->operation, call->arguments);
    g_auto(Kept) kept = {0};
    TvCall own = *call;
    own.gate = gate;
    own.intent = &intent;
    own.sandboxes = gate->sandboxes;
    own.sandbox = NULL;
    own.trace = &trace;
    own.kept = &kept;
    g_autofree char *visitor = NULL;
    g_autoptr(GError) refusal = NULL;
    const bool admitted = tv_standing_settle(&own, &visitor, &refusal);
    tv_sandboxes_follow(gate->sandboxes, own.by.config);
    tv_notary_follow(gate->notary, call->by.config);

    g_autoptr(json_t) checked = NULL;
    g_auto(TvConsent) consent = {0};
    const bool allowed = admitted && understand(&own, &checked, &refusal) &&
                         decide(&own, checked, &consent, &refusal);
    G_GNUC_UNUSED g_autoptr(TvSandbox) held = own.sandbox;
    if (allowed && tv_repeats_cover(gate->repeats, &own, tv_clock_ms()))
        return run(&own, error);
    const int64_t decision = tv_gate_record(&own, refusal, error);
    if (decision && !allowed)
        g_propagate_error(error, g_steal_pointer(&refusal));
    return decision && allowed ? carry_out(&own, &consent, decision, error) : NULL;
}

json_t *tv_gate_call(const TvGate *gate, const TvCall *call, GError **error)
{
    static const TvMetric CALLS = {"toolvm_calls_total",
                                   "Calls through the gate, by how they ended."};
    static const TvMetric SECONDS = {"toolvm_call_seconds",
                                     "How long calls through the gate took."};
    const char *name = call->operation->name;
    const int64_t began = g_get_monotonic_time();
    g_autoptr(GError) failure = NULL;
    json_t *result = pass_through(gate, call, &failure);
    tv_metric_count(&CALLS, TV_METRIC_LABELS("operation", name, "outcome",
                                             result ? "ok" : tv_error_name(failure)));
    tv_metric_time(&SECONDS, TV_METRIC_LABELS("operation", name),
                   (double)(g_get_monotonic_time() - began) / G_USEC_PER_SEC);
    if (!result)
        g_propagate_error(error, g_steal_pointer(&failure));
    return result;
}

bool tv_gate_remembers(const TvGate *gate)
{
    return tv_approvals_exist(gate->approvals) ||
           tv_call_counts_matter(gate->counts, tv_clock_ms());
}

TvGate *tv_gate_open(const char *state, GError **error)
{
    g_autoptr(TvGate) gate = g_new0(TvGate, 1);
    gate->approvals = tv_approvals_new();
    gate->traffic = tv_traffic_new((int)g_get_num_processors());
    gate->tasks = tv_tasks_new();
    gate->builds = tv_builds_new();
    gate->counts = tv_call_counts_new();
    gate->repeats = tv_repeats_new();
    if (!(gate->audit = tv_audit_open(state, error)) ||
        !(gate->notary = tv_notary_open(gate->audit, state, error)) ||
        !(gate->sandboxes = tv_sandboxes_open(state, error)) ||
        !tv_sharing_open(gate, state, error) ||
        !(gate->identities = tv_identities_open(state, error)) ||
        !(gate->taints = tv_taints_open(state, error)))
        return NULL;
    if (!(gate->servers = tv_servers_open(state, gate->sandboxes, error)) ||
        !(gate->shelf = tv_shelf_open(state, gate->sandboxes, error)))
        return NULL;
    gate->uploads = tv_uploads_new(gate->sandboxes);
    tv_lock_events_open(gate);
    tv_merge_open(gate);
    tv_home_approvals_open(gate->approvals);
    tv_call_counts_answer(gate->counts);
    tv_taint_operations_open(gate);
    tv_token_operations_open(gate);
    tv_tenant_operations_open(gate);
    return g_steal_pointer(&gate);
}

void tv_gate_close(TvGate *gate)
{
    tv_builds_free(gate->builds);
    g_clear_pointer(&gate->uploads, tv_uploads_free);
    g_clear_pointer(&gate->shelf, tv_shelf_close);
    g_clear_pointer(&gate->servers, tv_servers_close);
    g_clear_pointer(&gate->taints, tv_taints_close);
    g_clear_pointer(&gate->sandboxes, tv_sandboxes_close);
    g_clear_pointer(&gate->identities, tv_identities_close);
    g_clear_pointer(&gate->notary, tv_notary_close);
    g_clear_pointer(&gate->audit, tv_audit_close);
    tv_traffic_free(gate->traffic);
    tv_repeats_free(gate->repeats);
    tv_call_counts_free(gate->counts);
    tv_approvals_free(gate->approvals);
    tv_tasks_free(gate->tasks);
    g_free(gate);
}
