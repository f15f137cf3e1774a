/* A connection, plain or in TLS, with a buffer each way. No call here waits: try what there is to
 * do, and when nothing moves, poll for what tv_http_socket_watch gives. */
#pragma once

#include "base/error.h"

#include <openssl/ssl.h>
#include <poll.h>
#include <stdint.h>

/* Reading stops when `in` holds this much, and writers should when `out` does. */
#define TV_HTTP_BUFFER 65536

typedef struct {
    int fd;
    SSL *tls; /* NULL while it is plain */
    GString *in, *out;
    int64_t bytes_read, bytes_written;
    bool ended;    /* nothing more will be read */
    bool reset;    /* and that was no orderly end */
    bool finished; /* nothing more will be written, and `out` is discarded */
    short blocked_on;
} TvHttpSocket;

/* Takes over the descriptor. */
TvHttpSocket *tv_http_socket_new(int fd);
void tv_http_socket_free(TvHttpSocket *socket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvHttpSocket, tv_http_socket_free)

/* Both are true if bytes moved, or a direction ended. */
bool tv_http_socket_fill(TvHttpSocket *socket);
bool tv_http_socket_flush(TvHttpSocket *socket);

/* Tells the peer that no more will come, once `out` is written. True if it did so now. */
bool tv_http_socket_finish(TvHttpSocket *socket);

static inline bool tv_http_socket_has_room(const TvHttpSocket *socket)
{
    return socket->out->len < TV_HTTP_BUFFER;
}

/* Takes over `tls`, which is set to accept or to connect. */
void tv_http_socket_start_tls(TvHttpSocket *socket, SSL *tls);

/* Goes on with the handshake until SSL_is_init_finished. The error is OpenSSL's reason. */
bool tv_http_socket_shake_hands(TvHttpSocket *socket, GError **error);

/* What the calls since the last watch were blocked on. */
struct pollfd tv_http_socket_watch(TvHttpSocket *socket);
