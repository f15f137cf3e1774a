/* Runs a command in a sandbox. */
#include "gate/ops/ops.h"
#include "sandbox/capture.h"

#include <inttypes.h>

#define SCRIPT_MAX 131000 /* Linux takes no longer argument */
#define STDIN_MAX (4 << 20)

typedef struct {
    const char *bytes;
    size_t left;
    bool ended;
} Input;

static void feed(TvStream *stream, Input *input)
{
    while (!input->ended && tv_stream_has_room(stream)) {
        const size_t size = MIN(input->left, TV_CHUNK_MAX);
        tv_stream_send(stream, tv_message_data(TV_LANE_STDIN, input->bytes, size));
        *input = (Input){input->bytes + size, input->left - size, size == 0};
    }
}

/* Both ways at once, since a command may read no more until its output is taken. */
static TvFlow converse(const TvErrand *errand, Input input, TvCapture *out, TvCapture *err)
{
    for (;;) {
        struct pollfd fds[2] = {tv_stream_watch(errand->stream)};
        feed(errand->stream, &input);
        TV_AUTO_MESSAGE data = NULL;
        TvFlow flow = tv_stream_take(errand->stream, &data);
        if (data)
            tv_capture_add(data->head.lane == TV_LANE_STDERR ? err : out, data->bytes,
                           data->head.size);
        else if (flow == TV_FLOW_OK)
            flow = tv_wait_poll(&errand->wait, fds, 1);
        if (flow == TV_FLOW_OK)
            flow = tv_wait_check(&errand->wait);
        if (flow != TV_FLOW_OK)
            return flow;
    }
}

static json_t *capture(const TvErrand *errand, const json_t *text, GError **error)
{
    g_auto(TvCapture) out = {0};
    g_auto(TvCapture) err = {0};
    const Input input = {json_string_value(text), json_string_length(text), !text};
    json_t *result = tv_command_conclude(errand, converse(errand, input, &out, &err), error);
    if (!result)
        return NULL;
    const char *complaint = tv_json_text(result, "complaint");
    if (complaint)
        tv_capture_add(&err, complaint, strlen(complaint));
    json_object_del(result, "complaint");
    int64_t omitted = 0;
    json_object_set_new(result, "stdout", tv_capture_text(&out, &omitted));
    json_object_set_new(result, "stderr", tv_capture_text(&err, &omitted));
    json_object_set_new(result, "omitted_bytes", json_integer(omitted));
    return result;
}

json_t *tv_exec_captured(TvSandbox *sandbox, const TvRequester *by, const TvCommand *command,
                         int64_t timeout_ms, GError **error)
{
    TvMessage *request = tv_command_request(sandbox, "exec", command);
    const TvWait wait = tv_command_limit(&request, by, timeout_ms);
    g_auto(TvErrand) errand = {0};
    if (!tv_errand_begin(&errand, sandbox, by, request, error))
        return NULL;
    errand.wait = wait;
    return capture(&errand, NULL, error);
}

static json_t *attach(const TvCall *call, const TvErrand *errand, GError **error)
{
    TvFlow flow = TV_FLOW_OK;
    const unsigned lanes = TV_LANES(TV_LANE_STDOUT) | TV_LANES(TV_LANE_STDERR);
    return tv_call_relay(call, errand, lanes, 0, &flow, error)
               ? tv_command_conclude(errand, flow, error)
               : NULL;
}

static json_t *run(const TvCall *call, const TvCommand *command, GError **error)
{
    const json_t *arguments = call->arguments;
    g_autoptr(TvBorrowed) sandbox = tv_call_borrow_sandbox(call, error);
    int64_t timeout_ms = 0;
    if (!sandbox || !tv_call_timeout(call, sandbox, &timeout_ms, error))
        return NULL;

    const bool attached = tv_json_flag(arguments, "attach");
    const json_t *input = json_object_get(arguments, "stdin");
    TvMessage *request = tv_command_request(sandbox, "exec", command);
    tv_message_add_number(&request, "input", attached || input);
    if (json_object_get(arguments, "rows")) {
        tv_message_add_number(&request, "rows", tv_json_integer(arguments, "rows", 0));
        tv_message_add_number(&request, "columns", tv_json_integer(arguments, "columns", 0));
    }
    const TvWait wait = tv_command_limit(&request, &call->by, timeout_ms);
    g_auto(TvErrand) errand = {0};
    if (!tv_errand_begin(&errand, sandbox, &call->by, request, error))
        return NULL;
    errand.wait = wait;
    return attached ? attach(call, &errand, error) : capture(&errand, input, error);
}

/* NULL when the call has no list of words. */
static GStrv words_of(const json_t *arguments)
{
    const json_t *encoded = json_object_get(arguments, "argv_base64");
    const json_t *list = encoded ? encoded : json_object_get(arguments, "argv");
    GStrv words = list ? g_new0(char *, json_array_size(list) + 1) : NULL;
    for (size_t i = 0; words && i < json_array_size(list); i++) {
        words[i] = g_strdup(json_string_value(json_array_get(list, i)));
        gsize size = 0;
        if (encoded && strlen(words[i]) > 1)
            g_base64_decode_inplace(words[i], &size)[size] = '\0';
    }
    return words;
}

/* A rule about `argv` or `stdin` must not be passed by sending them another way. */
static void restate(const TvCall *call, TvIntent *intent)
{
    if (json_object_get(call->arguments, "argv_base64"))
        tv_intent_leave_open(intent, "argv");
    if (tv_json_flag(call->arguments, "attach") && call->role != TV_ROLE_OPERATOR)
        tv_intent_leave_open(intent, "stdin");
}

static bool check_one_way(const TvCall *call, GError **error)
{
    const json_t *arguments = call->arguments;
    if ((json_object_get(arguments, "argv_base64") && json_object_get(arguments, "argv")) ||
        (tv_json_flag(arguments, "attach") && json_object_get(arguments, "stdin")))
        return tv_fail(error, TV_ERROR_INVALID,
                       "argv_base64 takes the place of argv, and attach that of stdin; give one");
    return true;
}

static json_t *exec(const TvCall *call, GError **error)
{
    const json_t *arguments = call->arguments;
    g_auto(GStrv) words = words_of(arguments);
    const TvCommand command = {(const char *const *)words, tv_json_text(arguments, "command"),
                               json_object_get(arguments, "env"), tv_json_text(arguments, "cwd"),
                               tv_json_text(arguments, "user")};
    if (!command.argv == !command.script) {
        tv_set_error(error, TV_ERROR_INVALID,
                     "give either command, a line for the shell, or argv, a list of words");
        return NULL;
    }
    return tv_json_flag(arguments, "background") ? tv_exec_in_background(call, &command, error)
                                                 : run(call, &command, error);
}

void tv_narrate_section(GString *text, const char *heading, const json_t *content)
{
    if (json_string_length(content) == 0)
        return;
    g_string_append_printf(text, "%s:\n", heading);
    g_string_append_len(text, json_string_value(content), (gssize)json_string_length(content));
    if (text->str[text->len - 1] != '\n')
        g_string_append_c(text, '\n');
}

void tv_narrate_exec(const json_t *result, GString *text)
{
    if (json_object_get(result, "process")) {
        tv_narrate_background(result, text);
        return;
    }
    tv_narrate_section(text, "stdout", json_object_get(result, "stdout"));
    tv_narrate_section(text, "stderr", json_object_get(result, "stderr"));
    tv_command_narrate(result, text);
    const int64_t omitted = tv_json_integer(result, "omitted_bytes", 0);
    if (omitted)
        g_string_append_printf(text,
                               " %" PRId64 " bytes were cut from the middle of its output; to see "
                               "them, send the output to a file and read that.",
                               omitted);
}

static const TvField ARGUMENTS[] = {
    {"sandbox", TV_TYPE_SANDBOX,
     "The sandbox's handle. Without one the command runs in a new sandbox, and nothing is kept."},
    {"command", TV_TYPE_TEXT, "A line or a script for the shell. Give this or argv.", .min = 1,
     .max = SCRIPT_MAX},
    {"argv", TV_TYPE_TEXT_LIST, "A program and its arguments, run with no shell.", .min = 1},
    {"stdin", TV_TYPE_CONTENT, "Its input, which is otherwise empty.", .max = STDIN_MAX},
    {"cwd", TV_TYPE_TEXT, "The folder to run in."},
    {"env", TV_TYPE_VARIABLES, "Environment variables to add."},
    {"timeout_s", TV_TYPE_NUMBER,
     "Kill it, and all that it started, after this many seconds. The default is 120, unless the "
     "user has set another.",
     .min = 0.001},
    {"background", TV_TYPE_FLAG, "Return at once, and go on with the process tool."},
    {"argv_base64", TV_TYPE_TEXT_LIST, "For words that are not UTF-8.", .operator_only = true,
     .min = 1},
    {"user", TV_TYPE_TEXT, "Whom to run it as.", .operator_only = true, .min = 1},
    {"attach", TV_TYPE_FLAG, "Stream its input and output.", .operator_only = true},
    {"rows", TV_TYPE_INTEGER, "Of its terminal.", .operator_only = true, .max = G_MAXUINT16},
    {"columns", TV_TYPE_INTEGER, "Of its terminal.", .operator_only = true, .max = G_MAXUINT16},
    {0},
};

const TvField tv_exec_fields[] = {
    {"exit_code", TV_TYPE_INTEGER,
     "Its own; or 128+N for signal N, 124 timed out, 126 not executable, 127 not found."},
    {"signal", TV_TYPE_TEXT, "What killed it, such as SIGKILL.", .nullable = true},
    {"timed_out", TV_TYPE_FLAG, "It was killed at its timeout."},
    {"stdout", TV_TYPE_CONTENT, "The first and last 16 KiB of its output."},
    {"stderr", TV_TYPE_CONTENT, "The same, for standard error."},
    {"omitted_bytes", TV_TYPE_INTEGER, "Cut from the middle of those two."},
    {"limit", TV_TYPE_TEXT, "What the sandbox ran out of meanwhile: memory, processes or disk."},
    {"process", TV_TYPE_INTEGER, "With background, in place of the above: its number."},
    {0},
};

const TvOperation tv_exec_operations[] = {
    {"exec", "Run a command",
     "Runs a command in a sandbox, and returns its output and exit status. Each command gets a new "
     "shell: files last between calls, and cd and export do not. In the default image, sudo needs "
     "no password.",
     TV_ROLE_AGENT, TV_EFFECT_WRITE, .destructive = true, .arguments = ARGUMENTS,
     .results = tv_exec_fields, .handle = exec, .restate = restate, .permit = check_one_way,
     .narrate = tv_narrate_exec, .venue = TV_VENUE_ROOM},
    {0},
};
