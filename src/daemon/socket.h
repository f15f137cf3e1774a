/* The Unix socket of a state folder's daemon. Each side talks only to its own user. */
#pragma once

#include "base/error.h"

/* TV_ERROR_ENDED when no daemon listens. `pid`, if given, receives the daemon's. */
int tv_socket_connect(const char *state, pid_t *pid, GError **error);

/* Takes the place of any earlier socket, so the caller must hold the state's lock. */
int tv_socket_listen(const char *state, GError **error);

/* -1 when there is no connection, or it is another user's. */
int tv_socket_accept(int listener);

/* Tells one socket from the next at that place; 0 when there is none. */
ino_t tv_socket_identity(const char *state);

void tv_socket_remove(const char *state);
