/* One of a guest's connections, inside the proxy. */
#include "egress/session.h"

#include "wire/stream.h"

#include <sys/socket.h>

#define PROBLEM_MAX 900
#define LINGER_QUIET_MS 2000

static char *copy_unless_empty(const char *text)
{
    return *text ? g_strdup(text) : NULL;
}

TvSession *tv_session_new(TvPacket *open, TvTls *tls, int64_t patience_ms)
{
    TvSession *session = g_new(TvSession, 1);
    *session = (TvSession){
        .tls = tls,
        .patience_ms = patience_ms,
        .line = g_steal_fd(&open->fds[0]),
        .guest = tv_http_socket_new(g_steal_fd(&open->fds[1])),
        .server = tv_http_socket_new(g_steal_fd(&open->fds[2])),
        .host = g_strdup(open->texts[0]),
        .port = (int)open->numbers[0],
        .tunnel = open->numbers[1] != 0,
        .via_connect = copy_unless_empty(open->texts[1]),
        .via_forward = open->numbers[2] != 0,
        .via_login = copy_unless_empty(open->texts[2]),
    };
    return session;
}

void tv_session_free(TvSession *session)
{
    tv_close(&session->line);
    tv_http_socket_free(session->guest);
    tv_http_socket_free(session->server);
    g_free(session->host);
    g_free(session->via_connect);
    g_free(session->via_login);
    g_free(session->problem);
    g_free(session);
}

bool tv_session_fail(TvSession *session, const char *format, ...)
{
    if (session->problem)
        return false;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    session->problem = g_strndup(text, PROBLEM_MAX);
    for (char *at = session->problem; *at; at++)
        if (!g_ascii_isprint(*at))
            *at = '?';
    return false;
}

bool tv_session_move(TvSession *session)
{
    bool moved = tv_http_socket_flush(session->guest);
    moved |= tv_http_socket_flush(session->server);
    moved |= tv_http_socket_fill(session->guest);
    moved |= tv_http_socket_fill(session->server);
    return moved;
}

bool tv_session_wait(TvSession *session, int64_t deadline_ms)
{
    struct pollfd fds[3] = {tv_http_socket_watch(session->guest),
                            tv_http_socket_watch(session->server)};
    const TvWait wait = {.deadline_ms = deadline_ms, .cancel_fd = session->line};
    return tv_wait_poll(&wait, fds, 2) == TV_FLOW_OK;
}

void tv_session_part(TvSession *session, bool whole, bool linger)
{
    TvHttpSocket *guest = session->guest;
    tv_http_socket_watch(session->server);
    while (!guest->finished && (whole || guest->out->len)) {
        g_string_truncate(guest->in, 0);
        const bool moved = tv_http_socket_flush(guest) || (whole && tv_http_socket_finish(guest)) ||
                           tv_http_socket_fill(guest);
        if (!moved && !tv_session_wait(session, 0))
            return;
    }
    shutdown(guest->fd, SHUT_WR);

    const int64_t deadline_ms = tv_clock_ms() + session->patience_ms;
    while (linger && !guest->ended && tv_clock_ms() < deadline_ms) {
        g_string_truncate(guest->in, 0);
        if (!tv_http_socket_fill(guest) &&
            !tv_session_wait(session, MIN(deadline_ms, tv_clock_ms() + LINGER_QUIET_MS)))
            return;
    }
}
