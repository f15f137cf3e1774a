/* Carries a tree between a sandbox and the command line, which alone touches the host's files. */
#include "sandbox/copy.h"
#include "gate/ops/ops.h"

/* Beside its disk, a guest can read its image. */
#define IMAGE_ALLOWANCE (8 * TV_GIB)

static json_t *carry(const TvCall *call, TvMessage *request, unsigned lanes, GError **error)
{
    const int64_t disk = tv_sandbox_makeup(call->sandbox)->grant->limits.disk_mb * TV_MIB;
    const size_t told = json_array_size(json_object_get(call->trace->facts, "found"));
    g_auto(TvErrand) errand = {0};
    TvFlow flow = TV_FLOW_OK;
    if (!tv_errand_begin(&errand, call->sandbox, &call->by, request, error) ||
        !tv_call_relay(call, &errand, lanes, disk + IMAGE_ALLOWANCE, &flow, error) ||
        !tv_errand_check(&errand, flow, error))
        return NULL;
    /* Or a file that was redacted would pass for a true copy. No notice may come within a tree. */
    const json_t *found = json_object_get(call->trace->facts, "found");
    for (size_t i = told; i < json_array_size(found); i++)
        tv_progress(call->by.warnings, "scanning found %s",
                    json_string_value(json_array_get(found, i)));
    const TvMessage *counts = tv_stream_result(errand.stream);
    return json_pack("{sI sI}", "entries", (json_int_t)tv_message_number(counts, "entries", 0),
                     "bytes", (json_int_t)tv_message_number(counts, "bytes", 0));
}

/* Or the copy would leave the `path` that the policy has judged. */
static bool check_name(const TvCall *call, GError **error)
{
    const char *name = tv_json_text(call->arguments, "name");
    return (!strchr(name, '/') && !g_str_equal(name, "..")) ||
           tv_fail(error, TV_ERROR_INVALID, "`name` is a single name; put its folders in `path`");
}

static void restate_in(const TvCall *call, TvIntent *intent)
{
    if (call->role != TV_ROLE_OPERATOR)
        tv_intent_leave_open(intent, "content");
}

static json_t *copy_in(const TvCall *call, GError **error)
{
    g_autofree char *path = tv_command_path(call->sandbox, tv_json_text(call->arguments, "path"));
    const char *name = tv_json_text(call->arguments, "name");
    return carry(call, tv_copy_in_request(call->sandbox, path, name, NULL), 0, error);
}

static json_t *copy_out(const TvCall *call, GError **error)
{
    g_autofree char *path = tv_command_path(call->sandbox, tv_json_text(call->arguments, "path"));
    TvMessage *request = tv_request_new("copy_out");
    tv_message_add(&request, "path", path);
    return carry(call, request, TV_LANES(TV_LANE_ENTRY) | TV_LANES(TV_LANE_BYTES), error);
}

static const TvField COPY_IN[] = {
    TV_FIELD_SANDBOX,
    {"path", TV_TYPE_TEXT, "The copy's place in the sandbox.", .required = true},
    {"name", TV_TYPE_TEXT, "Its name there, if that is a folder.", .required = true},
    {"host", TV_TYPE_TEXT, "Where it comes from, for the audit log."},
    {0},
};

static const TvField COPY_OUT[] = {
    TV_FIELD_SANDBOX,
    {"path", TV_TYPE_TEXT, "What to copy.", .required = true},
    {"host", TV_TYPE_TEXT, "Where it goes, for the audit log."},
    {0},
};

const TvOperation tv_copy_operations[] = {
    {"copy_in", .role = TV_ROLE_USER, .effect = TV_EFFECT_WRITE, .destructive = true,
     .arguments = COPY_IN, .handle = copy_in, .permit = check_name, .judged_as = "write_file",
     .copies_tree = true, .restate = restate_in},
    {"copy_out", .role = TV_ROLE_USER, .effect = TV_EFFECT_READ, .arguments = COPY_OUT,
     .handle = copy_out, .judged_as = "read_file", .copies_tree = true},
    {0},
};
