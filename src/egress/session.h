/* One of a guest's connections, inside the proxy. Each has a thread, which never blocks on a peer:
 * it tries all that it has to do, and polls only when nothing has moved. */
#pragma once

#include "egress/packet.h"
#include "egress/tls.h"
#include "proto/http_socket.h"

/* A connection with no request, or with one whose body stands still, lasts this many times the
 * patience. */
#define TV_IDLE_FACTOR 10

typedef struct {
    TvTls *tls;
    int64_t patience_ms;
    int line;
    TvHttpSocket *guest, *server;

    char *host;
    int port;
    char *via_connect;
    bool via_forward;
    char *via_login;
    bool tunnel;

    int64_t requests; /* that have gone to the server */
    char *problem;    /* the first, in printable ASCII */
} TvSession;

/* Takes the sockets out of an OPEN packet. */
TvSession *tv_session_new(TvPacket *open, TvTls *tls, int64_t patience_ms);
void tv_session_free(TvSession *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvSession, tv_session_free)

/* Keeps the problem, unless there is one already. Always false. */
bool tv_session_fail(TvSession *session, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Reads and writes on both sockets. True if anything moved. */
bool tv_session_move(TvSession *session);

/* Waits for what the sockets are blocked on. False when the daemon has ended the line, or at the
 * deadline, which is by tv_clock_ms, or 0 for none. */
bool tv_session_wait(TvSession *session, int64_t deadline_ms);

/* Writes what is left for the guest. Unless the response is `whole`, TLS is not ended in good form.
 * With `linger` it then reads what the guest still sends, since a client whose upload fails may
 * never look at the answer. */
void tv_session_part(TvSession *session, bool whole, bool linger);
