/* A connection, plain or in TLS, with a buffer each way. */
#include "proto/http_socket.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <sys/socket.h>

enum {
    BLOCKED = -1,
    FAILED = -2
};

TvHttpSocket *tv_http_socket_new(int fd)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    TvHttpSocket *socket = g_new(TvHttpSocket, 1);
    *socket = (TvHttpSocket){.fd = fd, .in = g_string_new(NULL), .out = g_string_new(NULL)};
    return socket;
}

void tv_http_socket_free(TvHttpSocket *socket)
{
    SSL_free(socket->tls);
    tv_close(&socket->fd);
    g_string_free(socket->in, true);
    g_string_free(socket->out, true);
    g_free(socket);
}

static ssize_t tls_outcome(TvHttpSocket *socket, int result)
{
    if (result > 0)
        return result;
    const int problem = SSL_get_error(socket->tls, result);
    if (problem != SSL_ERROR_WANT_READ && problem != SSL_ERROR_WANT_WRITE)
        return problem == SSL_ERROR_ZERO_RETURN ? 0 : FAILED;
    socket->blocked_on |= problem == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    return BLOCKED;
}

static ssize_t plain_outcome(TvHttpSocket *socket, ssize_t result, short event)
{
    if (result >= 0)
        return result;
    if (errno != EAGAIN)
        return FAILED;
    socket->blocked_on = (short)(socket->blocked_on | event);
    return BLOCKED;
}

static ssize_t read_some(TvHttpSocket *socket, char *bytes, size_t size)
{
    if (!socket->tls)
        return plain_outcome(socket, recv(socket->fd, bytes, size, 0), POLLIN);
    ERR_clear_error();
    return tls_outcome(socket, SSL_read(socket->tls, bytes, (int)size));
}

static ssize_t write_some(TvHttpSocket *socket, const char *bytes, size_t size)
{
    if (!socket->tls)
        return plain_outcome(socket, send(socket->fd, bytes, size, MSG_NOSIGNAL), POLLOUT);
    ERR_clear_error();
    return tls_outcome(socket, SSL_write(socket->tls, bytes, (int)size));
}

bool tv_http_socket_fill(TvHttpSocket *socket)
{
    size_t held = socket->in->len;
    if (socket->ended || held >= TV_HTTP_BUFFER)
        return false;
    const size_t before = held;
    g_string_set_size(socket->in, TV_HTTP_BUFFER);
    ssize_t count = 0;
    while (held < TV_HTTP_BUFFER &&
           (count = read_some(socket, socket->in->str + held, TV_HTTP_BUFFER - held)) > 0)
        held += (size_t)count;
    g_string_truncate(socket->in, held);
    socket->bytes_read += (int64_t)(held - before);
    socket->reset = count == FAILED;
    socket->ended = count == 0 || socket->reset;
    return held > before || socket->ended;
}

bool tv_http_socket_flush(TvHttpSocket *socket)
{
    GString *out = socket->out;
    size_t done = 0;
    while (done < out->len && !socket->finished) {
        const ssize_t count = write_some(socket, out->str + done, out->len - done);
        if (count == BLOCKED)
            break;
        socket->finished = count <= 0;
        done += (size_t)MAX(count, 0);
    }
    socket->bytes_written += (int64_t)done;
    if (socket->finished)
        done = out->len;
    g_string_erase(out, 0, (gssize)done);
    return done > 0;
}

bool tv_http_socket_finish(TvHttpSocket *socket)
{
    if (socket->finished || socket->out->len)
        return false;
    if (socket->tls) {
        ERR_clear_error();
        const int result = SSL_shutdown(socket->tls);
        if (result < 0 && tls_outcome(socket, result) == BLOCKED)
            return false;
    }
    shutdown(socket->fd, SHUT_WR);
    socket->finished = true;
    return true;
}

void tv_http_socket_start_tls(TvHttpSocket *socket, SSL *tls)
{
    socket->tls = tls;
    SSL_set_fd(tls, socket->fd);
    SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    /* Many peers just close. HTTP's own framing shows whether something is missing. */
    SSL_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_set_read_ahead(tls, true);
}

bool tv_http_socket_shake_hands(TvHttpSocket *socket, GError **error)
{
    ERR_clear_error();
    const ssize_t outcome = tls_outcome(socket, SSL_do_handshake(socket->tls));
    if (outcome > 0 || outcome == BLOCKED)
        return true;
    socket->ended = socket->finished = true;
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return tv_fail(error, TV_ERROR_INVALID, "%s", reason ? reason : "the connection was closed");
}

struct pollfd tv_http_socket_watch(TvHttpSocket *socket)
{
    const struct pollfd watched = {socket->blocked_on ? socket->fd : -1, socket->blocked_on};
    socket->blocked_on = 0;
    return watched;
}
