/* What the audit log says of a call. docs/audit.md lists the members. */
#include "gate/envelope.h"

static const char *const ROLES[] = {[TV_ROLE_AGENT] = "agent", [TV_ROLE_OPERATOR] = "operator"};
static const char *const EFFECTS[] = {
    [TV_EFFECT_READ] = "read", [TV_EFFECT_WRITE] = "write", [TV_EFFECT_OUTWARD] = "outward"};

/* Leaves out what differs between two runs of one thing: times, and all of a handle but its kind.
 */
static json_t *essence(json_t *value)
{
    if (json_is_string(value) && json_string_length(value) == TV_HANDLE_LENGTH &&
        tv_handle_parse(json_string_value(value), NULL))
        return json_stringn(json_string_value(value), TV_HANDLE_KIND_LENGTH);
    json_t *member = NULL;
    if (json_is_array(value)) {
        json_t *list = json_array();
        size_t index = 0;
        json_array_foreach (value, index, member)
            json_array_append_new(list, essence(member));
        return list;
    }
    if (!json_is_object(value))
        return json_incref(value);
    json_t *object = json_object();
    const char *key = NULL;
    json_object_foreach (value, key, member)
        if (!g_str_equal(key, "created_at") && !g_str_equal(key, "expires_at"))
            json_object_set_new(object, key, essence(member));
    return object;
}

static void add_digest(json_t *envelope, const char *key, const json_t *value)
{
    if (!value)
        return;
    g_autoptr(json_t) lasting = essence((json_t *)value);
    const TvDigest digest = tv_digest_json(lasting);
    json_object_set_new(envelope, key, json_string(digest.hex));
}

static json_t *begin(const TvCall *call, const char *phase)
{
    const TvTrace *trace = call->trace;
    return json_pack("{ss s{ss ss ss ss} ss ss ss* ss*}", "phase", phase, "caller", "tenant",
                     call->by.tenant, "subject", call->by.subject, "door", call->door, "role",
                     ROLES[call->role], "operation", call->operation->name, "effect",
                     EFFECTS[call->operation->effect], "image",
                     *trace->image.hex ? trace->image.hex : NULL, "isolation",
                     trace->isolation ? tv_isolation_name(trace->isolation) : NULL);
}

json_t *tv_envelope_decision(const TvCall *call, const GError *refusal)
{
    json_t *envelope = begin(call, "decision");
    json_object_set_new(envelope, "decision", json_string(refusal ? "deny" : "allow"));
    if (refusal)
        json_object_set_new(envelope, "reason", json_string(tv_error_name(refusal)));
    g_autoptr(TvGrant) grant = tv_grant_merge(call->by.config->sandbox, call->by.flags);
    g_autoptr(json_t) granted = tv_grant_to_json(grant);
    add_digest(envelope, "grant", granted);
    add_digest(envelope, "arguments", call->arguments);
    return envelope;
}

json_t *tv_envelope_outcome(const TvCall *call, const json_t *result, const GError *failure)
{
    json_t *envelope = begin(call, "outcome");
    json_object_set_new(envelope, "outcome", json_string(result ? "ok" : tv_error_name(failure)));
    add_digest(envelope, "result", result);
    return envelope;
}
