/* Commands that a door follows as they run, and knows by pid. The policy sees each of these
 * operations as the tool that does the same: `exec` or `process`. */
#include "base/text.h"
#include "gate/onlooker.h"
#include "gate/ops/ops.h"
#include "sandbox/background.h"

#define SCRIPT_MAX 131000 /* Linux takes no longer argument */
#define INPUT_MAX (16 << 20)
#define END_WAIT_MS 2000

#define FIELD_PID                                                                                  \
    {                                                                                              \
        "pid", TV_TYPE_INTEGER, "Its process ID in the sandbox.", .required = true, .min = 1       \
    }

#define SIZE_FIELDS                                                                                \
    {"rows", TV_TYPE_INTEGER, "Of its terminal.", .min = 1, .max = G_MAXUINT16},                   \
    {                                                                                              \
        "columns", TV_TYPE_INTEGER, "Of its terminal.", .min = 1, .max = G_MAXUINT16               \
    }

static void name_action(const TvCall *call, TvIntent *intent)
{
    const char *action = call->operation->name + strlen("command_");
    json_object_set_new(intent->arguments, "action", json_string(action));
    if (json_object_get(call->arguments, "input_base64") &&
        !json_object_get(call->arguments, "input"))
        tv_intent_leave_open(intent, "input");
}

static void add_size(TvMessage **request, const json_t *arguments)
{
    if (!json_object_get(arguments, "rows"))
        return;
    tv_message_add_number(request, "rows", tv_json_integer(arguments, "rows", 0));
    tv_message_add_number(request, "columns", tv_json_integer(arguments, "columns", 0));
}

static TvMessage *request_about(const TvCall *call, const char *service, int64_t wait_ms)
{
    TvMessage *request = tv_background_request(service, 0, wait_ms);
    tv_message_add_number(&request, "pid", tv_json_integer(call->arguments, "pid", 0));
    return request;
}

static bool read_start(void *state, const TvMessage *data, json_t *events, GError **error)
{
    bool *has_started = state;
    const int64_t pid = tv_message_number(data, "pid", 0);
    if (*has_started || pid <= 0 || pid > G_MAXINT32)
        return tv_fail(error, TV_ERROR_GUEST, "the guest has garbled a command's start");
    *has_started = true;
    json_array_append_new(events, json_pack("{sI sb}", "pid", (json_int_t)pid, "terminal",
                                            tv_message_number(data, "terminal", 0) != 0));
    return true;
}

/* The onlooker learns {pid, terminal}, and the result is that of tv_command_conclude. */
static json_t *follow(const TvCall *call, TvMessage *request, TvWait wait, GError **error)
{
    g_auto(TvErrand) errand = {0};
    if (!tv_errand_begin(&errand, call->sandbox, &call->by, request, error))
        return NULL;
    errand.wait = wait;
    bool has_started = false;
    TvFlow flow = TV_FLOW_OK;
    if (!tv_onlooker_serve(call, &errand, read_start, &has_started, &flow, error))
        return NULL;
    return tv_command_conclude(&errand, flow, error);
}

/* A client sends its own patience with every command, so one over the grant's is cut to that. */
static int64_t timeout_of(const TvCall *call)
{
    TvCall bare = *call;
    bare.arguments = NULL;
    int64_t granted = 0;
    int64_t asked = 0;
    tv_call_timeout_or(&bare, call->sandbox, 0, &granted, NULL);
    return tv_call_timeout_or(call, call->sandbox, 0, &asked, NULL) ? asked : granted;
}

static json_t *argv_of(const json_t *arguments)
{
    json_t *script = json_object_get(arguments, "command");
    return script ? json_pack("[s s s O]", "/bin/bash", "-l", "-c", script)
                  : json_incref(json_object_get(arguments, "argv"));
}

static json_t *start(const TvCall *call, GError **error)
{
    const json_t *arguments = call->arguments;
    if (!json_object_get(arguments, "command") == !json_object_get(arguments, "argv")) {
        tv_set_error(error, TV_ERROR_INVALID, "give either command or argv");
        return NULL;
    }
    if (!tv_call_prepare(call, error))
        return NULL;
    if (json_object_get(arguments, "command"))
        tv_background_expect_logins(call->sandboxes);
    g_autoptr(json_t) argv = argv_of(arguments);
    g_autofree const char **words = g_new0(const char *, json_array_size(argv) + 1);
    for (size_t i = 0; i < json_array_size(argv); i++)
        words[i] = json_string_value(json_array_get(argv, i));
    const TvCommand command = {words, NULL, json_object_get(arguments, "env"),
                               tv_json_text(arguments, "cwd"), tv_json_text(arguments, "user")};
    g_autoptr(json_t) origin =
        json_pack("{sO sO* ss*}", "argv", argv, "env", command.env, "cwd", command.cwd);
    TvMessage *request = tv_background_request_live(call->sandbox, &command, origin);
    tv_message_add_number(&request, "no_input", !tv_json_flag(arguments, "takes_input"));
    add_size(&request, arguments);
    const TvWait wait = tv_command_limit(&request, &call->by, timeout_of(call));
    return follow(call, request, wait, error);
}

static json_t *read_on(const TvCall *call, GError **error)
{
    return follow(call, request_about(call, "process_follow", 0),
                  (TvWait){.cancel_fd = call->by.cancel_fd}, error);
}

static json_t *list(const TvCall *call, GError **error)
{
    json_t *processes = tv_background_list(call->sandbox, &call->by, true, error);
    return processes ? json_pack("{s:o}", "processes", processes) : NULL;
}

static GBytes *input_of(const json_t *arguments, GError **error)
{
    const json_t *text = json_object_get(arguments, "input");
    const char *encoded = tv_json_text(arguments, "input_base64");
    if (text || !encoded)
        return g_bytes_new_static(json_string_value(text), json_string_length(text));
    size_t size = 0;
    uint8_t *bytes = tv_text_from_base64(encoded, &size);
    if (bytes)
        return g_bytes_new_take(bytes, size);
    tv_set_error(error, TV_ERROR_INVALID, "the input is not base64; encode it again");
    return NULL;
}

/* It waits for as long as the caller does. */
static json_t *write_to(const TvCall *call, GError **error)
{
    g_autoptr(GBytes) input = input_of(call->arguments, error);
    if (!input)
        return NULL;
    TvMessage *request = request_about(call, "process_write", G_MAXINT32);
    tv_message_add_number(&request, "close", tv_json_flag(call->arguments, "close"));
    return tv_background_write(call->sandbox, &call->by, request, g_bytes_get_data(input, NULL),
                               g_bytes_get_size(input), error);
}

static json_t *control(const TvCall *call, GError **error)
{
    const char *signal = tv_json_text(call->arguments, "signal");
    TvMessage *request =
        request_about(call, "process_kill", g_strcmp0(signal, "KILL") == 0 ? END_WAIT_MS : 0);
    tv_message_add_number(&request, "signal", signal ? tv_signal_number(signal) : 0);
    add_size(&request, call->arguments);
    return tv_background_ask(call->sandbox, &call->by, request, error);
}

static const TvField START_ARGUMENTS[] = {
    TV_FIELD_SANDBOX,
    {"command", TV_TYPE_TEXT, "A script for bash, as a login shell.", .max = SCRIPT_MAX},
    {"argv", TV_TYPE_TEXT_LIST, "A program and its arguments.", .min = 1},
    {"cwd", TV_TYPE_TEXT, "The folder to run in."},
    {"env", TV_TYPE_VARIABLES, "Environment variables to add."},
    {"user", TV_TYPE_TEXT, "Whom to run it as.", .min = 1},
    {"timeout_s", TV_TYPE_NUMBER, "When to kill it, and all that it started.", .min = 0.001},
    {"takes_input", TV_TYPE_FLAG, "Keep its input open."},
    SIZE_FIELDS,
    {0},
};

static const TvField WRITE_ARGUMENTS[] = {
    TV_FIELD_SANDBOX,
    FIELD_PID,
    {"input", TV_TYPE_CONTENT, "Text for its input.", .max = INPUT_MAX},
    {"input_base64", TV_TYPE_TEXT, "In its place, bytes that are not UTF-8.", .max = INPUT_MAX},
    {"close", TV_TYPE_FLAG, "End its input afterwards."},
    {0},
};

static const TvField KILL_ARGUMENTS[] = {
    TV_FIELD_SANDBOX,
    FIELD_PID,
    {"signal", TV_TYPE_TEXT, "KILL also ends all that it started.", .required = true,
     .choices = (const char *const[]){"KILL", "TERM", NULL}},
    {0},
};

#define AS_PROCESS .judged_as = "process", .restate = name_action, .no_tool = true

const TvOperation tv_command_operations[] = {
    {"command_start", .effect = TV_EFFECT_WRITE, .arguments = START_ARGUMENTS, .handle = start,
     .permit = tv_onlooker_check, .judged_as = "exec", .no_tool = true},
    {"command_read", .effect = TV_EFFECT_READ,
     .arguments = (const TvField[]){TV_FIELD_SANDBOX, FIELD_PID, {0}}, .handle = read_on,
     .permit = tv_onlooker_check, AS_PROCESS},
    {"command_list", .effect = TV_EFFECT_READ,
     .arguments = (const TvField[]){TV_FIELD_SANDBOX, {0}}, .handle = list, AS_PROCESS},
    {"command_write", .effect = TV_EFFECT_WRITE, .arguments = WRITE_ARGUMENTS, .handle = write_to,
     AS_PROCESS},
    {"command_kill", .effect = TV_EFFECT_WRITE, .arguments = KILL_ARGUMENTS, .handle = control,
     AS_PROCESS},
    {"command_resize", .effect = TV_EFFECT_WRITE,
     .arguments = (const TvField[]){TV_FIELD_SANDBOX, FIELD_PID, SIZE_FIELDS, {0}},
     .handle = control, AS_PROCESS},
    {0},
};
