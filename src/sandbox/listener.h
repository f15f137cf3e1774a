/* A port on host loopback, whose connections are each served on a thread of their own. */
#pragma once

#include "base/error.h"

/* Further connections wait in the kernel's queue. */
#define TV_LISTENER_CONNECTIONS_MAX 128

typedef struct TvListener TvListener;

typedef struct {
    /* The socket stays the listener's. It must return once `cancel_fd` hangs up. */
    void (*serve)(int socket, int cancel_fd, void *data);
    /* Asked every second. Once it is false, the port closes. */
    bool (*is_wanted)(void *data);
    void *data;
} TvListenerRole;

/* Port 0 takes a free one. */
TvListener *tv_listener_new(int port, const TvListenerRole *role, GError **error);

int tv_listener_port(const TvListener *listener);

/* Cancels its connections, and waits for them. */
void tv_listener_free(TvListener *listener);
