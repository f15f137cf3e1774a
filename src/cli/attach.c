/* Stands in for a guest's command. */
#include "cli/attach.h"

#include "base/json.h"
#include "cli/cli.h"
#include "cli/terminal.h"
#include "sandbox/command.h"

#include <fcntl.h>
#include <signal.h>

static const int FORWARDED[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

static int caught[2] = {-1, -1};

static void on_signal(int number)
{
    const int saved = errno;
    G_GNUC_UNUSED const ssize_t count = write(caught[1], &(char){(char)number}, 1);
    errno = saved;
}

/* Without SA_RESTART, so that a signal gets through while a write waits for a slow reader. */
static void catch_signals(void)
{
    if (pipe2(caught, O_CLOEXEC | O_NONBLOCK) < 0)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(FORWARDED); i++) {
        struct sigaction inherited;
        if (sigaction(FORWARDED[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(FORWARDED[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
}

static void forward_signals(TvStream *stream)
{
    for (char number = 0; read(caught[0], &number, 1) > 0;) {
        TvMessage *control = tv_message_new(TV_FRAME_CONTROL, 0);
        if (number == SIGWINCH) {
            const struct winsize size = tv_terminal_size();
            tv_message_add_number(&control, "rows", size.ws_row);
            tv_message_add_number(&control, "columns", size.ws_col);
        } else {
            tv_message_add_number(&control, "signal", number);
        }
        tv_stream_send(stream, control);
    }
}

static bool print(TvStream *stream, const TvMessage *data)
{
    const int fd = data->head.lane == TV_LANE_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
    for (size_t done = 0; done < data->head.size;) {
        const ssize_t count = write(fd, data->bytes + done, data->head.size - done);
        if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
        else if (count < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(count, 0);
        if (done < data->head.size)
            forward_signals(stream);
    }
    return true;
}

/* Returns whether there may be more. Input that cannot be read counts as ended. */
static bool forward_input(TvStream *stream)
{
    TvMessage *chunk = tv_message_read(TV_LANE_STDIN, STDIN_FILENO);
    if (!chunk && (errno == EAGAIN || errno == EINTR))
        return true;
    const bool more = chunk && chunk->head.size > 0;
    tv_stream_send(stream, chunk ? chunk : tv_message_data(TV_LANE_STDIN, NULL, 0));
    return more;
}

/* False, with errno set, when the output cannot be written. */
static bool carry(TvClient *client, bool reading)
{
    TvStream *stream = tv_client_stream(client);
    if (!reading)
        tv_stream_send(stream, tv_message_data(TV_LANE_STDIN, NULL, 0));
    for (;;) {
        struct pollfd fds[] = {tv_stream_watch(stream), {caught[0], POLLIN}, {-1, POLLIN}};
        TV_AUTO_MESSAGE data = NULL;
        if (tv_stream_take(stream, &data) != TV_FLOW_OK)
            return true;
        if (data && data->head.lane > TV_LANE_STDERR)
            tv_client_accept(client, data);
        else if (data && !print(stream, data))
            return false;

        if (reading && tv_stream_has_room(stream))
            fds[2].fd = STDIN_FILENO;
        poll(fds, G_N_ELEMENTS(fds), data ? 0 : -1);
        if (fds[1].revents)
            forward_signals(stream);
        if (fds[2].revents)
            reading = forward_input(stream);
    }
}

static int conclude(const json_t *outcome)
{
    if (tv_json_text(outcome, "complaint"))
        tv_cli_say("%s", tv_json_text(outcome, "complaint"));
    if (tv_json_flag(outcome, "timed_out"))
        tv_cli_say("the command ran out of time and was killed; --timeout sets the limit");
    if (tv_command_limit_advice(outcome))
        tv_cli_say("%s", tv_command_limit_advice(outcome));
    return (int)tv_json_integer(outcome, "exit_code", TV_EXIT_FAILED);
}

int tv_cli_attach(TvClient *client, const TvAttachment *how)
{
    catch_signals();
    if (how->terminal && !how->no_input)
        tv_terminal_make_raw();
    const bool carried = carry(client, !how->no_input && !tv_terminal_forbids_reading());
    const int cause = errno;
    tv_terminal_restore();
    if (!carried && cause == EPIPE)
        return TV_STATUS_SIGNAL + SIGPIPE;
    if (!carried) {
        tv_cli_say("cannot write the output: %s", g_strerror(cause));
        return TV_EXIT_FAILED;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) outcome = tv_client_finish(client, &error);
    return outcome ? conclude(outcome) : tv_cli_fail(error);
}
