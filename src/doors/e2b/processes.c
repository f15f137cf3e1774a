/* The service process.Process: commands and terminals. */
#include "base/text.h"
#include "doors/e2b/connect.h"
#include "doors/e2b/routes.h"
#include "gate/onlooker.h"
#include "sandbox/command.h"

#define SERVICE "/process.Process/"

/* An idle stream of input sends a keepalive every 50 s. */
#define INPUT_PATIENCE_MS 180000

typedef struct {
    TvWebExchange *web;
    bool on_terminal;
} Follower;

static bool send_event(TvWebExchange *web, const char *kind, json_t *content)
{
    g_autoptr(json_t) message = json_pack("{s{so}}", "event", kind, content);
    return tv_connect_send(web, message);
}

static bool hear(void *data, TvLane lane, const char *bytes, size_t size)
{
    const Follower *follower = data;
    const char *output = lane == TV_LANE_STDERR ? "stderr" : "stdout";
    g_autofree char *encoded = g_base64_encode((const guchar *)bytes, size);
    return send_event(follower->web, "data",
                      json_pack("{ss}", follower->on_terminal ? "pty" : output, encoded));
}

static bool learn(void *data, const json_t *event)
{
    Follower *follower = data;
    if (!event)
        return !tv_web_status(follower->web) ||
               send_event(follower->web, "keepalive", json_object());
    follower->on_terminal = tv_json_flag(event, "terminal");
    return send_event(follower->web, "start",
                      json_pack("{sO}", "pid", json_object_get(event, "pid")));
}

/* In the words of Go, which callers of E2B compare with. */
static json_t *end_of(const json_t *outcome)
{
    const char *signal = tv_json_text(outcome, "signal");
    const int status = signal ? -1 : (int)tv_json_integer(outcome, "exit_code", -1);
    const char *meaning = signal ? sigdescr_np(tv_signal_number(signal)) : NULL;
    g_autofree char *lowered = meaning ? g_ascii_strdown(meaning, -1) : NULL;
    g_autofree char *words = signal ? g_strconcat("signal: ", lowered ? lowered : signal, NULL)
                                    : g_strdup_printf("exit status %d", status);
    const char *advice = tv_command_limit_advice(outcome);
    g_autofree char *failure = status ? g_strjoin(": ", words, advice, NULL) : NULL;
    return json_pack("{si sb ss ss*}", "exitCode", status, "exited", !signal, "status", words,
                     "error", failure);
}

static void fail(TvWebExchange *web, const GError *error)
{
    if (tv_web_status(web) && tv_e2b_is_cut_off(error))
        tv_web_break_off(web);
    else if (!tv_web_status(web) && g_error_matches(error, TV_ERROR, TV_ERROR_GUEST))
        tv_connect_refuse(web, "invalid_argument", error->message);
    else
        tv_connect_fail(web, error);
}

static void follow(const TvE2bRequest *request, const char *operation, json_t *arguments)
{
    TvWebExchange *web = request->web;
    Follower follower = {web};
    TvOnlooker onlooker = {hear, learn, &follower, tv_connect_keepalive_ms(web)};
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) outcome = tv_e2b_ask_with(request, operation, arguments, &onlooker, &error);
    if (!outcome) {
        fail(web, error);
    } else if (tv_json_text(outcome, "complaint")) {
        tv_connect_refuse(web, "invalid_argument", tv_json_text(outcome, "complaint"));
    } else if (tv_json_flag(outcome, "timed_out")) {
        tv_connect_refuse(web, "deadline_exceeded", "the command was killed at its timeout");
    } else {
        send_event(web, "end", end_of(outcome));
        tv_connect_end(web);
    }
}

static bool is_text(const json_t *value, const char *text)
{
    return g_strcmp0(json_string_value(value), text) == 0;
}

/* The SDKs' own way to run a line becomes `command`, which is what a policy's rules test. */
static void add_program(json_t *arguments, const json_t *process)
{
    json_t *program = json_object_get(process, "cmd");
    json_t *words = json_object_get(process, "args");
    if (is_text(program, "/bin/bash") && json_array_size(words) == 3 &&
        is_text(json_array_get(words, 0), "-l") && is_text(json_array_get(words, 1), "-c")) {
        json_object_set(arguments, "command", json_array_get(words, 2));
        return;
    }
    json_t *argv = json_pack("[O*]", program);
    if (program)
        json_array_extend(argv, words);
    json_object_set_new(arguments, "argv", argv);
}

/* A size of 0, which protobuf leaves out, gets the usual one. */
static void add_size(json_t *arguments, const json_t *terminal)
{
    const json_t *size = json_object_get(terminal, "size");
    json_object_set_new(arguments, "rows", json_integer(tv_json_integer(size, "rows", 24)));
    json_object_set_new(arguments, "columns", json_integer(tv_json_integer(size, "cols", 80)));
}

/* False for no message, or once it has refused a tag. */
static bool check_no_tag(TvWebExchange *web, const json_t *message)
{
    if (!json_object_get(message, "tag") &&
        !json_object_get(json_object_get(message, "process"), "tag"))
        return message != NULL;
    tv_connect_refuse(web, "unimplemented", "not supported by toolvm: process tags; use the pid");
    return false;
}

static void start(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    if (!check_no_tag(request->web, message))
        return;
    const json_t *process = json_object_get(message, "process");
    const json_t *terminal = json_object_get(message, "pty");
    g_autofree char *user = tv_e2b_user(request);
    json_t *arguments = json_pack("{sO* sO* so* sb}", "env", json_object_get(process, "envs"),
                                  "cwd", json_object_get(process, "cwd"), "user",
                                  user ? tv_json_decode(user, strlen(user)) : NULL, "takes_input",
                                  terminal || !json_is_false(json_object_get(message, "stdin")));
    add_program(arguments, process);
    if (terminal)
        add_size(arguments, terminal);
    const int64_t timeout_ms = tv_connect_timeout_ms(request->web);
    if (timeout_ms)
        json_object_set_new(arguments, "timeout_s", json_real((double)timeout_ms / 1000));
    follow(request, "command_start", arguments);
}

/* The arguments that name a message's process; NULL once that has been refused. */
static json_t *select_process(const TvE2bRequest *request, const json_t *message)
{
    json_t *pid = json_object_get(json_object_get(message, "process"), "pid");
    return check_no_tag(request->web, message) ? json_pack("{sO*}", "pid", pid) : NULL;
}

static void reconnect(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    json_t *arguments = select_process(request, message);
    if (arguments)
        follow(request, "command_read", arguments);
}

/* NULL once it has answered the failure. */
static json_t *ask(const TvE2bRequest *request, const char *operation, json_t *arguments)
{
    g_autoptr(GError) error = NULL;
    json_t *result = tv_e2b_ask(request, operation, arguments, &error);
    if (!result)
        fail(request->web, error);
    return result;
}

static void act(const TvE2bRequest *request, const char *operation, json_t *arguments)
{
    g_autoptr(json_t) result = ask(request, operation, arguments);
    if (result)
        tv_connect_answer(request->web, NULL);
}

/* One that another door started, or whose command is very long, has only the start of that. */
static json_t *config_of(const json_t *process)
{
    const json_t *origin = json_object_get(process, "origin");
    json_t *argv = json_object_get(origin, "argv");
    if (!json_array_size(argv))
        return json_pack("{sO}", "cmd", json_object_get(process, "command"));
    json_t *words = json_copy(argv);
    json_array_remove(words, 0);
    return json_pack("{sO so sO* sO*}", "cmd", json_array_get(argv, 0), "args", words, "envs",
                     json_object_get(origin, "env"), "cwd", json_object_get(origin, "cwd"));
}

static void list(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    g_autoptr(json_t) result = message ? ask(request, "command_list", json_object()) : NULL;
    if (!result)
        return;
    json_t *running = json_array();
    size_t index = 0;
    const json_t *process = NULL;
    json_array_foreach (json_object_get(result, "processes"), index, process)
        if (tv_json_flag(process, "running"))
            json_array_append_new(running,
                                  json_pack("{sO so}", "pid", json_object_get(process, "pid"),
                                            "config", config_of(process)));
    tv_e2b_answer(request, 200, json_pack("{so}", "processes", running));
}

/* As text where it can be, so that a policy can judge it. */
static void add_input(json_t *arguments, const json_t *holder)
{
    const json_t *input = json_object_get(holder, "input");
    const char *encoded = tv_json_text(input, json_object_get(input, "pty") ? "pty" : "stdin");
    size_t size = 0;
    g_autofree char *bytes = encoded ? (char *)tv_text_from_base64(encoded, &size) : g_strdup("");
    json_t *text = bytes ? json_stringn(bytes, size) : NULL;
    json_object_set_new(arguments, text ? "input" : "input_base64",
                        text ? text : json_string(encoded));
}

static void send_input(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    json_t *arguments = select_process(request, message);
    if (!arguments)
        return;
    add_input(arguments, message);
    act(request, "command_write", arguments);
}

static void close_input(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    json_t *arguments = select_process(request, message);
    if (!arguments)
        return;
    json_object_set_new(arguments, "close", json_true());
    act(request, "command_write", arguments);
}

/* Each piece is a call of its own. The start writes nothing, and shows that the process is there.
 */
static bool pass_input(const TvE2bRequest *request, const json_t *message, json_t **selected)
{
    const json_t *start_of_stream = json_object_get(message, "start");
    const json_t *piece = json_object_get(message, "data");
    if (!start_of_stream && !piece)
        return true;
    if (start_of_stream) {
        json_decref(*selected);
        if (!(*selected = select_process(request, start_of_stream)))
            return false;
    }
    json_t *arguments = *selected ? json_copy(*selected) : json_object();
    add_input(arguments, piece);
    g_autoptr(json_t) result = ask(request, "command_write", arguments);
    return result != NULL;
}

static void stream_input(TvE2bRequest *request)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(json_t) selected = NULL;
    g_autoptr(json_t) message = NULL;
    while (tv_connect_receive(request->web, bytes, INPUT_PATIENCE_MS, &message)) {
        if (!message) {
            g_autoptr(json_t) empty = json_object();
            tv_connect_send(request->web, empty);
            tv_connect_end(request->web);
            return;
        }
        if (!pass_input(request, message, &selected))
            return;
        g_clear_pointer(&message, json_decref);
    }
}

static void send_signal(TvE2bRequest *request)
{
    static const char PREFIX[] = "SIGNAL_SIG";
    g_autoptr(json_t) message = tv_connect_read(request->web);
    json_t *arguments = select_process(request, message);
    if (!arguments)
        return;
    const char *name = tv_json_text(message, "signal");
    if (name && g_str_has_prefix(name, PREFIX))
        json_object_set_new(arguments, "signal", json_string(name + strlen(PREFIX)));
    act(request, "command_kill", arguments);
}

static void resize(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    json_t *arguments = select_process(request, message);
    if (!arguments)
        return;
    if (json_object_get(message, "pty"))
        add_size(arguments, json_object_get(message, "pty"));
    act(request, "command_resize", arguments);
}

/* Being admitted says it all. */
static void tell_health(TvE2bRequest *request)
{
    tv_e2b_answer(request, 204, NULL);
}

const TvE2bRoute tv_e2b_process_routes[] = {
    {"GET", "/health", tv_e2b_admit_access_token, tell_health},
    {"POST", SERVICE "Start", tv_e2b_admit_access_token, start},
    {"POST", SERVICE "Connect", tv_e2b_admit_access_token, reconnect},
    {"POST", SERVICE "List", tv_e2b_admit_access_token, list},
    {"POST", SERVICE "SendInput", tv_e2b_admit_access_token, send_input},
    {"POST", SERVICE "StreamInput", tv_e2b_admit_access_token, stream_input},
    {"POST", SERVICE "CloseStdin", tv_e2b_admit_access_token, close_input},
    {"POST", SERVICE "SendSignal", tv_e2b_admit_access_token, send_signal},
    {"POST", SERVICE "Update", tv_e2b_admit_access_token, resize},
    {0},
};
