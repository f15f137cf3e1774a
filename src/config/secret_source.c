/* Gets a secret's value from where the operator keeps it: the record itself, a file or a command.
 */
#include "config/secret_source.h"

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "config/secret.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define COMPLAINT_MAX 500
#define BLANKS " \t\n\v\f\r"

void tv_secret_value_free(TvSecretValue *value)
{
    if (value)
        explicit_bzero(value, strlen(value));
    g_free(value);
}

static bool check_text(const char *bytes, size_t size, GError **error)
{
    if (size > TV_SECRET_BYTES_MAX)
        return tv_fail(error, TV_ERROR_INVALID, "the value is over %d bytes long",
                       TV_SECRET_BYTES_MAX);
    return size == 0 || g_utf8_validate_len(bytes, size, NULL) ||
           tv_fail(error, TV_ERROR_INVALID,
                   "the value is not UTF-8 text; save it as that, or encode it with base64");
}

TvSecretValue *tv_secret_value_clean(const char *bytes, size_t size, GError **error)
{
    if (!check_text(bytes, size, error))
        return NULL;
    const size_t mark = size >= 3 && memcmp(bytes, TV_BOM, 3) == 0 ? 3 : 0;
    g_autoptr(TvSecretValue) value = size ? g_strndup(bytes + mark, size - mark) : g_strdup("");
    const char *start = value + strspn(value, BLANKS);
    const char *line_end = start + strcspn(start, "\r\n");
    if (line_end[strspn(line_end, BLANKS)])
        return g_steal_pointer(&value);
    if (*start)
        return g_strchomp(g_strndup(start, (size_t)(line_end - start)));
    tv_set_error(error, TV_ERROR_INVALID, "the value is empty");
    return NULL;
}

static TvSecretValue *read_file(const char *path, bool for_operator, GError **error)
{
    /* A pipe, such as <(...) gives, can be read only once, and would block the next time. */
    g_autoptr(GError) failure = NULL;
    g_autoptr(GBytes) content = NULL;
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
        content = tv_file_load(path, TV_SECRET_BYTES_MAX, &failure);
    else
        tv_set_error(&failure, TV_ERROR_HOST, "%s is missing, or is no plain file", path);
    if (!content) {
        tv_set_error(error, TV_ERROR_HOST, "%s",
                     for_operator ? failure->message : "its file cannot be read");
        return NULL;
    }
    size_t size = 0;
    char *bytes = g_bytes_unref_to_data(g_steal_pointer(&content), &size);
    TvSecretValue *value = tv_secret_value_clean(bytes, size, error);
    if (size)
        explicit_bzero(bytes, size);
    g_free(bytes);
    return value;
}

typedef struct {
    int fd;
    size_t size;
    char bytes[TV_SECRET_BYTES_MAX + 2]; /* one too many, and a NUL */
} Output;

static void output_clear(Output *output)
{
    tv_close(&output->fd);
    explicit_bzero(output->bytes, output->size);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Output, output_clear)

static void take(Output *output, const struct pollfd *watched)
{
    if (!watched->revents)
        return;
    const ssize_t count = TEMP_FAILURE_RETRY(
        read(output->fd, output->bytes + output->size, TV_SECRET_BYTES_MAX + 1 - output->size));
    if (count > 0)
        output->size += (size_t)count;
    else
        tv_close(&output->fd);
}

/* It is done when it exits, since an agent that it starts, such as gpg's, may keep the pipes. */
static bool await_exit(pid_t pid, Output *out, Output *err)
{
    g_autofd int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    const int64_t deadline = g_get_monotonic_time() / 1000 + TV_SECRET_COMMAND_MS_MAX;
    for (int64_t left = 0; pidfd >= 0 && (left = deadline - g_get_monotonic_time() / 1000) > 0;) {
        struct pollfd fds[] = {{pidfd, POLLIN}, {out->fd, POLLIN}, {err->fd, POLLIN}};
        poll(fds, G_N_ELEMENTS(fds), (int)left);
        if (fds[0].revents && !fds[1].revents && !fds[2].revents)
            return true;
        take(out, &fds[1]);
        take(err, &fds[2]);
    }
    return false;
}

static void start_afresh(G_GNUC_UNUSED void *data)
{
    setsid();
    signal(SIGPIPE, SIG_DFL);
}

static GStrv variables_of(const json_t *source)
{
    GStrv env = g_new0(char *, 1);
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (json_object_get(source, "env"), name, value)
        env = g_environ_setenv(env, name, json_string_value(value), true);
    return env;
}

static TvSecretValue *run_command(const json_t *source, bool for_operator, GError **error)
{
    const char *const argv[] = {"/bin/sh", "-c", "--", tv_json_text(source, "command"), NULL};
    g_auto(GStrv) env = variables_of(source);
    g_auto(Output) out = {-1};
    g_auto(Output) err = {-1};
    GPid pid = 0;
    if (!g_spawn_async_with_pipes("/", (char **)argv, env, G_SPAWN_DO_NOT_REAP_CHILD, start_afresh,
                                  NULL, &pid, NULL, &out.fd, &err.fd, error))
        return NULL;
    const bool ended = await_exit(pid, &out, &err);
    if (!ended)
        kill(-pid, SIGKILL);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (ended && (status == 0 || out.size > TV_SECRET_BYTES_MAX))
        return tv_secret_value_clean(out.bytes, out.size, error);

    g_autofree char *complaint =
        tv_text_printable(for_operator ? g_strstrip(err.bytes) : "", COMPLAINT_MAX);
    if (ended)
        tv_set_error(error, TV_ERROR_HOST, "its command ended with status %d%s%s",
                     WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                     *complaint ? ": " : "", complaint);
    else
        tv_set_error(error, TV_ERROR_TIMED_OUT,
                     "its command took over %d s; it has no terminal, so unlock its store first",
                     TV_SECRET_COMMAND_MS_MAX / 1000);
    return NULL;
}

TvSecretValue *tv_secret_source_read(const json_t *source, bool for_operator, GError **error)
{
    const json_t *value = json_object_get(source, "value");
    if (tv_json_text(source, "command"))
        return run_command(source, for_operator, error);
    if (tv_json_text(source, "file"))
        return read_file(tv_json_text(source, "file"), for_operator, error);
    return tv_secret_value_clean(json_string_value(value), json_string_length(value), error);
}
