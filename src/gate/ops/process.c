/* Background processes. */
#include "gate/ops/ops.h"
#include "gate/sieve.h"
#include "sandbox/background.h"
#include "sandbox/capture.h"

#include <signal.h>

#define WAIT_MAX_S 3600
#define DEFAULT_WAIT_MS 30000
#define SIGNAL_WAIT_MS 2000
#define WRITE_PATIENCE_MS 10000
#define INPUT_MAX (1 << 20)
#define RAW_READ_MAX ((size_t)256 * 1024)

#define FIELD_PROCESS(is_required)                                                                 \
    {                                                                                              \
        "process", TV_TYPE_INTEGER, "The number that exec gave it.", .required = (is_required),    \
                                                                     .min = 1                      \
    }

#define STATE_FIELDS                                                                               \
    FIELD_PROCESS(false), {"pid", TV_TYPE_INTEGER, "Its process ID in the sandbox."},              \
        {"command", TV_TYPE_CONTENT, "The start of its command."},                                 \
        {"running", TV_TYPE_FLAG, "False once it has ended."},                                     \
        {"output_bytes", TV_TYPE_INTEGER, "How much it has printed in all."},                      \
        {"exit_code", TV_TYPE_INTEGER, "Once it has ended: its status, as a shell has it.",        \
         .nullable = true},                                                                        \
        {"signal", TV_TYPE_TEXT, "The signal that ended it.", .nullable = true},                   \
    {                                                                                              \
        "timed_out", TV_TYPE_FLAG, "It was killed at its timeout."                                 \
    }

static const TvField ARGUMENTS[] = {
    TV_FIELD_SANDBOX,
    {"action", TV_TYPE_TEXT, "What to do. All but list need `process`.", .required = true,
     .choices = (const char *const[]){"list", "read", "wait", "write", "kill", NULL}},
    FIELD_PROCESS(false),
    {"offset", TV_TYPE_INTEGER,
     "read, wait: the byte to start at. Without it, reading goes on where it last stopped."},
    {"wait_s", TV_TYPE_NUMBER,
     "The longest wait: of read for new output (default 0), of wait for the end (30), of kill "
     "for the end (2).",
     .max = WAIT_MAX_S},
    {"input", TV_TYPE_CONTENT, "write: text for its input. End a line with a newline.",
     .max = INPUT_MAX},
    {"close", TV_TYPE_FLAG, "write: end its input afterwards."},
    {"signal", TV_TYPE_TEXT,
     "kill: TERM, INT, HUP or another. The default, KILL, also ends all that it started."},
    {0},
};

static const TvField RESULTS[] = {
    STATE_FIELDS,
    {"output", TV_TYPE_CONTENT, "Standard output and error together."},
    {"next_offset", TV_TYPE_INTEGER, "Where the next read starts."},
    {"omitted_bytes", TV_TYPE_INTEGER, "Unread output before this, which newer output replaced."},
    {"processes", TV_TYPE_RECORDS, "For list: oldest first.",
     .members = (const TvField[]){STATE_FIELDS, {0}}},
    {0},
};

json_t *tv_exec_in_background(const TvCall *call, const TvCommand *command, GError **error)
{
    const char *mistake = NULL;
    if (!call->sandbox)
        mistake = "a background process needs a sandbox that lasts; create one, and name it";
    else if (json_object_get(call->arguments, "stdin"))
        mistake = "a background process takes no stdin here; start it, then write to the process";
    if (mistake) {
        tv_set_error(error, TV_ERROR_INVALID, "%s", mistake);
        return NULL;
    }
    int64_t timeout_ms = 0;
    if (json_object_get(call->arguments, "timeout_s") &&
        !tv_call_timeout(call, call->sandbox, &timeout_ms, error))
        return NULL;
    if (!tv_call_prepare(call, error))
        return NULL;
    json_t *result = tv_background_start(call->sandbox, &call->by, command, timeout_ms, error);
    json_t *complaint = json_object_get(result, "complaint");
    if (complaint) {
        json_object_set(result, "stderr", complaint);
        json_object_del(result, "complaint");
    }
    return result;
}

void tv_narrate_background(const json_t *result, GString *text)
{
    g_string_append_printf(text,
                           "Started process %" G_GINT64_FORMAT " in the background. Use the "
                           "process tool to read its output, wait for it, write to it or kill it.",
                           tv_json_integer(result, "process", 0));
}

static TvMessage *request_of(const TvCall *call, const char *service, int64_t default_wait_ms)
{
    const json_t *wait = json_object_get(call->arguments, "wait_s");
    return tv_background_request(service, tv_json_integer(call->arguments, "process", 0),
                                 wait ? (int64_t)(json_number_value(wait) * 1000)
                                      : default_wait_ms);
}

static json_t *list_processes(const TvCall *call, GError **error)
{
    json_t *processes = tv_background_list(call->sandbox, &call->by, false, error);
    return processes ? json_pack("{s:o}", "processes", processes) : NULL;
}

static json_t *read_text(const TvCall *call, TvMessage *request, GError **error)
{
    tv_message_add_number(&request, "text", 1);
    if (json_object_get(call->arguments, "offset"))
        tv_message_add_number(&request, "offset", tv_json_integer(call->arguments, "offset", 0));
    g_autoptr(GString) output = g_string_new(NULL);
    json_t *result =
        tv_background_read(call->sandbox, &call->by, request, TV_CAPTURE_MAX, output, error);
    if (result)
        json_object_set_new(result, "output", tv_json_decode(output->str, output->len));
    return result;
}

static json_t *read_process(const TvCall *call, GError **error)
{
    return read_text(call, request_of(call, "process_read", 0), error);
}

static json_t *await_process(const TvCall *call, GError **error)
{
    TvMessage *request = request_of(call, "process_read", DEFAULT_WAIT_MS);
    tv_message_add_number(&request, "until_end", 1);
    return read_text(call, request, error);
}

static TvMessage *write_request(const TvCall *call, int64_t patience_ms)
{
    TvMessage *request = request_of(call, "process_write", patience_ms);
    tv_message_add_number(&request, "close", tv_json_flag(call->arguments, "close"));
    return request;
}

static json_t *write_process(const TvCall *call, GError **error)
{
    const json_t *input = json_object_get(call->arguments, "input");
    if (!input && !tv_json_flag(call->arguments, "close")) {
        tv_set_error(error, TV_ERROR_INVALID, "write needs input, or close");
        return NULL;
    }
    return tv_background_write(call->sandbox, &call->by, write_request(call, WRITE_PATIENCE_MS),
                               json_string_value(input), json_string_length(input), error);
}

static json_t *kill_process(const TvCall *call, GError **error)
{
    const char *name = tv_json_text(call->arguments, "signal");
    const int number = name ? tv_signal_number(name) : SIGKILL;
    if (number == 0) {
        tv_set_error(error, TV_ERROR_INVALID, "unknown signal; try TERM, INT, HUP or KILL");
        return NULL;
    }
    TvMessage *request = request_of(call, "process_kill", SIGNAL_WAIT_MS);
    tv_message_add_number(&request, "signal", number);
    return tv_background_ask(call->sandbox, &call->by, request, error);
}

typedef struct {
    const char *name;
    json_t *(*handle)(const TvCall *call, GError **error);
    const char *arguments[6];
} Action;

static const Action ACTIONS[] = {
    {"list", list_processes, {"sandbox", "action"}},
    {"read", read_process, {"sandbox", "action", "process", "offset", "wait_s"}},
    {"wait", await_process, {"sandbox", "action", "process", "offset", "wait_s"}},
    {"write", write_process, {"sandbox", "action", "process", "input", "close"}},
    {"kill", kill_process, {"sandbox", "action", "process", "signal", "wait_s"}},
};

static bool check_arguments(const Action *action, const json_t *arguments, GError **error)
{
    for (const TvField *field = ARGUMENTS; field->name; field++)
        if (json_object_get(arguments, field->name) &&
            !g_strv_contains(action->arguments, field->name))
            return tv_fail(error, TV_ERROR_INVALID, "%s takes no %s; leave it out", action->name,
                           field->name);
    return !g_strv_contains(action->arguments, "process") ||
           json_object_get(arguments, "process") ||
           tv_fail(error, TV_ERROR_INVALID, "%s needs process; list gives the numbers",
                   action->name);
}

static json_t *act(const TvCall *call, GError **error)
{
    const Action *action = ACTIONS;
    while (!g_str_equal(action->name, tv_json_text(call->arguments, "action")))
        action++;
    return check_arguments(action, call->arguments, error) ? action->handle(call, error) : NULL;
}

static void narrate_state(const json_t *process, GString *text)
{
    g_string_append_printf(text, "Process %" G_GINT64_FORMAT " (%s)",
                           tv_json_integer(process, "process", 0),
                           tv_json_text(process, "command"));
    if (tv_json_flag(process, "running")) {
        g_string_append(text, " is running.");
    } else {
        g_string_append(text, " has ended. ");
        tv_command_narrate(process, text);
    }
    if (text->str[text->len - 1] != '\n')
        g_string_append_c(text, '\n');
}

static void narrate_output(const json_t *result, const json_t *output, GString *text)
{
    const int64_t omitted = tv_json_integer(result, "omitted_bytes", 0);
    const int64_t unread =
        tv_json_integer(result, "output_bytes", 0) - tv_json_integer(result, "next_offset", 0);
    if (omitted > 0)
        g_string_append_printf(text,
                               "%" G_GINT64_FORMAT " bytes before this output are lost, since only "
                               "the last 256 KiB are kept. Send long output to a file.\n",
                               omitted);
    if (unread > 0)
        g_string_append_printf(text, "%" G_GINT64_FORMAT " more bytes follow; read again.\n",
                               unread);
    g_string_append(text, json_string_length(output) ? "output:\n" : "There is no new output.\n");
    g_string_append_len(text, json_string_value(output), (gssize)json_string_length(output));
}

static void narrate(const json_t *result, GString *text)
{
    const json_t *processes = json_object_get(result, "processes");
    const json_t *output = json_object_get(result, "output");
    if (!processes)
        narrate_state(result, text);
    else if (json_array_size(processes) == 0)
        g_string_append(text,
                        "There are no background processes; exec with background starts one.");
    for (size_t i = 0; i < json_array_size(processes); i++)
        narrate_state(json_array_get(processes, i), text);
    if (output)
        narrate_output(result, output, text);
}

static bool send_raw(const TvCall *call, const json_t *state, const GString *output, GError **error)
{
    const TvWait wait = {.cancel_fd = call->by.cancel_fd};
    const int64_t omitted = tv_json_integer(state, "omitted_bytes", 0);
    TvFlow flow = TV_FLOW_OK;
    if (omitted > 0) {
        TvMessage *gap = tv_message_data(TV_LANE_ENTRY, NULL, 0);
        tv_message_add_number(&gap, "omitted_bytes", omitted);
        flow = tv_stream_put(call->stream, &wait, gap);
    }
    for (size_t sent = 0; flow == TV_FLOW_OK && sent < output->len; sent += TV_CHUNK_MAX)
        flow = tv_stream_put(call->stream, &wait,
                             tv_message_data(TV_LANE_STDOUT, output->str + sent,
                                             MIN(output->len - sent, TV_CHUNK_MAX)));
    return flow == TV_FLOW_OK || tv_fail_cancelled(error);
}

/* One read takes all that the guest keeps, so one that tells of the end is the last. */
static json_t *stream_output(const TvCall *call, GError **error)
{
    const bool follow = tv_json_flag(call->arguments, "follow");
    int64_t offset = tv_json_integer(call->arguments, "offset", 0);
    g_auto(TvSieve) sieve =
        tv_sieve_covers_streams(call) ? tv_sieve_for_results(call) : (TvSieve){0};
    for (bool first = true;; first = false) {
        TvMessage *request = request_of(call, "process_read", first ? 0 : DEFAULT_WAIT_MS);
        tv_message_add_number(&request, "offset", offset);
        g_autoptr(GString) output = g_string_new(NULL);
        g_autoptr(json_t) state =
            tv_background_read(call->sandbox, &call->by, request, RAW_READ_MAX, output, error);
        if (!state || (first && !tv_call_start_streaming(call, error)) ||
            (sieve.call && !tv_sieve_pass(&sieve, output->str, output->len, error)) ||
            !send_raw(call, state, output, error))
            return NULL;
        if (!follow || !tv_json_flag(state, "running"))
            return g_steal_pointer(&state);
        offset = tv_json_integer(state, "next_offset", 0);
    }
}

static json_t *stream_input(const TvCall *call, GError **error)
{
    g_auto(TvErrand) errand = {0};
    if (!tv_background_begin(&errand, call->sandbox, &call->by, write_request(call, G_MAXINT32),
                             error))
        return NULL;
    errand.wait.deadline_ms = 0; /* the caller's input may be slow to come */
    TvFlow flow = TV_FLOW_OK;
    return tv_call_relay(call, &errand, 0, 0, &flow, error)
               ? tv_background_conclude(&errand, flow, error)
               : NULL;
}

static void restate_output(G_GNUC_UNUSED const TvCall *call, TvIntent *intent)
{
    json_object_set_new(intent->arguments, "action", json_string("read"));
}

static void restate_input(G_GNUC_UNUSED const TvCall *call, TvIntent *intent)
{
    json_object_set_new(intent->arguments, "action", json_string("write"));
    tv_intent_leave_open(intent, "input");
}

static const TvField OUTPUT_ARGUMENTS[] = {
    TV_FIELD_SANDBOX,
    FIELD_PROCESS(true),
    {"offset", TV_TYPE_INTEGER, "The byte to start at."},
    {"follow", TV_TYPE_FLAG, "Go on until it ends."},
    {0},
};

static const TvField INPUT_ARGUMENTS[] = {
    TV_FIELD_SANDBOX,
    FIELD_PROCESS(true),
    {"close", TV_TYPE_FLAG, "End its input afterwards."},
    {0},
};

const TvOperation tv_process_operations[] = {
    {"process", "Manage background processes",
     "Works with the processes that exec started with background. list shows them. read gives new "
     "output, 32 KiB at a time; wait does so once the process has ended. write sends input, and "
     "kill a signal. The last 256 KiB of each one's output are kept, also after it has ended.",
     TV_ROLE_AGENT, TV_EFFECT_WRITE, .destructive = true, .arguments = ARGUMENTS,
     .results = RESULTS, .handle = act, .narrate = narrate},
    {"process_output", .role = TV_ROLE_USER, .effect = TV_EFFECT_READ,
     .arguments = OUTPUT_ARGUMENTS, .handle = stream_output, .judged_as = "process",
     .restate = restate_output},
    {"process_input", .role = TV_ROLE_USER, .effect = TV_EFFECT_WRITE, .arguments = INPUT_ARGUMENTS,
     .handle = stream_input, .judged_as = "process", .restate = restate_input},
    {0},
};
