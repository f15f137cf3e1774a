/* How a process is started in a sandbox, and what its end means. */
#include "sandbox/command.h"

#include "base/json.h"
#include "sandbox/access.h"

#include <inttypes.h>
#include <signal.h>

/* How long after a command's time a guest may take to stop it, and to send its last output. */
#define GRACE_MS 30000

static const struct {
    const char *name;
    const char *advice;
} LIMITS[] = {
    {"memory", "the sandbox ran out of memory, and a process was killed; use less, or a sandbox "
               "with more"},
    {"processes", "the sandbox reached its limit on processes; start fewer at once"},
    {"disk", "the sandbox's disk is full; remove files, or use a sandbox with a larger disk"},
};

char *tv_command_path(const TvSandbox *sandbox, const char *path)
{
    const TvMakeup *makeup = tv_sandbox_makeup(sandbox);
    const char *start = makeup->grant->workdir ? makeup->grant->workdir : makeup->workdir;
    if (!path || !*path)
        return g_strdup(start);
    const char *home = tv_json_text(makeup->env, "HOME");
    if (home && *home == '/' && *path == '~' && (!path[1] || path[1] == '/'))
        return g_build_filename(home, path + 1, NULL);
    return *path == '/' ? g_strdup(path) : g_build_filename(start, path, NULL);
}

TvMessage *tv_command_request(const TvSandbox *sandbox, const char *service,
                              const TvCommand *command)
{
    const TvMakeup *makeup = tv_sandbox_makeup(sandbox);
    TvMessage *request = tv_request_new(service);
    const char *shell = tv_json_text(makeup->env, "SHELL");
    const char *const script[] = {shell ? shell : "/bin/sh", "-c", "--", command->script, NULL};
    for (const char *const *word = command->script ? script : command->argv; word && *word; word++)
        tv_message_add(&request, "arg", *word);

    g_autoptr(json_t) env = json_deep_copy(makeup->env);
    /* These describe the image's user. The agent supplies another's HOME. */
    if (command->user && !g_str_equal(command->user, makeup->user)) {
        json_object_del(env, "HOME");
        json_object_del(env, "USER");
        json_object_del(env, "LOGNAME");
    }
    g_autoptr(TvAccess) access = tv_sandbox_access((TvSandbox *)sandbox, NULL);
    if (access)
        json_object_update(env, access->env);
    json_object_update(env, makeup->grant->env);
    json_object_update(env, (json_t *)command->env);
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (env, name, value) {
        if (json_is_null(value))
            continue;
        g_autofree char *variable = g_strconcat(name, "=", json_string_value(value), NULL);
        tv_message_add(&request, "env", variable);
    }

    g_autofree char *folder = tv_command_path(sandbox, command->cwd);
    tv_message_add(&request, "cwd", folder);
    tv_message_add_number(&request, "make_cwd", !command->cwd);
    tv_message_add(&request, "user", command->user ? command->user : makeup->user);
    return request;
}

TvWait tv_command_limit(TvMessage **request, const TvRequester *by, int64_t timeout_ms)
{
    tv_message_add_number(request, "timeout_ms", timeout_ms);
    return (TvWait){.deadline_ms = timeout_ms ? tv_clock_ms() + timeout_ms + GRACE_MS : 0,
                    .cancel_fd = by->cancel_fd};
}

static json_t *signal_name(int number)
{
    return sigabbrev_np(number) ? json_sprintf("SIG%s", sigabbrev_np(number))
                                : json_sprintf("SIG%d", number);
}

int tv_signal_number(const char *name)
{
    const char *bare = g_ascii_strncasecmp(name, "SIG", 3) == 0 ? name + 3 : name;
    for (int number = 1; number < NSIG; number++)
        if (sigabbrev_np(number) && g_ascii_strcasecmp(bare, sigabbrev_np(number)) == 0)
            return number;
    guint64 number = 0;
    return g_ascii_string_to_unsigned(bare, 10, 1, NSIG - 1, &number, NULL) ? (int)number : 0;
}

static int64_t status_of(const TvMessage *fields, int64_t signal, bool timed_out)
{
    const int64_t refusal = tv_message_number(fields, "not_started", 0);
    if (refusal)
        return refusal == ENOENT || refusal == ENOTDIR ? TV_STATUS_NOT_FOUND
                                                       : TV_STATUS_NOT_EXECUTABLE;
    if (timed_out)
        return TV_STATUS_TIMED_OUT;
    return signal ? TV_STATUS_SIGNAL + signal : tv_message_number(fields, "exit_code", -1);
}

json_t *tv_command_outcome(const TvMessage *fields)
{
    const int64_t signal = tv_message_number(fields, "signal", 0);
    const bool timed_out = tv_message_number(fields, "timed_out", 0) != 0;
    const int64_t status = signal >= 0 && signal < NSIG ? status_of(fields, signal, timed_out) : -1;
    if (status < 0 || status > UINT8_MAX)
        return NULL;
    json_t *outcome = json_pack("{sI so? sb}", "exit_code", (json_int_t)status, "signal",
                                signal ? signal_name((int)signal) : NULL, "timed_out", timed_out);
    for (size_t i = 0; i < G_N_ELEMENTS(LIMITS); i++)
        if (tv_message_says(fields, "limit", LIMITS[i].name))
            json_object_set_new(outcome, "limit", json_string(LIMITS[i].name));
    return outcome;
}

json_t *tv_command_conclude(const TvErrand *errand, TvFlow flow, GError **error)
{
    g_autoptr(GError) failure = NULL;
    const bool ran = tv_errand_check(errand, flow, &failure);
    const TvMessage *fields = flow == TV_FLOW_CLOSED ? tv_stream_result(errand->stream) : NULL;
    if (!ran && !(fields && tv_message_number(fields, "not_started", 0))) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    json_t *outcome = tv_command_outcome(fields);
    if (!outcome)
        tv_set_error(error, TV_ERROR_GUEST,
                     "the guest did not say how the command ended; use a new sandbox");
    else if (!ran)
        json_object_set_new(outcome, "complaint", json_string(failure->message));
    return outcome;
}

const char *tv_command_limit_advice(const json_t *outcome)
{
    for (size_t i = 0; i < G_N_ELEMENTS(LIMITS); i++)
        if (g_strcmp0(tv_json_text(outcome, "limit"), LIMITS[i].name) == 0)
            return LIMITS[i].advice;
    return NULL;
}

void tv_command_narrate(const json_t *outcome, GString *text)
{
    const int64_t status = tv_json_integer(outcome, "exit_code", -1);
    const char *signal = tv_json_text(outcome, "signal");
    if (tv_json_flag(outcome, "timed_out"))
        g_string_append(text, "The command ran out of time and was killed. Raise timeout_s, or "
                              "run it in the background.");
    else if (signal)
        g_string_append_printf(text, "The command was killed by %s.", signal);
    else
        g_string_append_printf(text, "The command exited with status %" PRId64 ".", status);
    if (tv_command_limit_advice(outcome))
        g_string_append_printf(text, " Note: %s.", tv_command_limit_advice(outcome));
}
