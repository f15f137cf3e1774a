/* What comes before a connection's first request. Each is false, with the session's problem set if
 * anyone is at fault, when the connection cannot go on. */
#pragma once

#include "egress/session.h"

/* Asks the host's own proxy for a tunnel. */
bool tv_open_through_proxy(TvSession *session);

/* Waits for the guest's first byte, and shakes hands if that starts TLS. */
bool tv_open_guest(TvSession *session);

/* Shakes hands with the server, and verifies it. */
bool tv_open_server(TvSession *session);

/* Writes the header that signs in to the host's own proxy, if there is a login. */
void tv_write_proxy_login(const TvSession *session, GString *out);

/* "example.com:8443", as a rule has it. */
char *tv_session_place(const TvSession *session);
