/* A port on host loopback. */
#include "sandbox/listener.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdatomic.h>

#define CHECK_INTERVAL_MS 1000
#define CROWDED_RETRY_MS 20

struct TvListener {
    TvListenerRole role;
    int socket;
    int port;
    int cancel[2]; /* the first hangs up when the second is shut down */
    GThread *acceptor;
    GThreadPool *servers;
    atomic_int connections;
};

static void serve(void *socket, void *data)
{
    TvListener *listener = data;
    g_autofd int fd = GPOINTER_TO_INT(socket);
    listener->role.serve(fd, listener->cancel[0], listener->role.data);
    listener->connections--;
}

/* False when there is no room for it yet. */
static bool admit(TvListener *listener)
{
    if (listener->connections >= TV_LISTENER_CONNECTIONS_MAX)
        return false;
    const int fd = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return errno == EAGAIN;
    listener->connections++;
    g_thread_pool_push(listener->servers, GINT_TO_POINTER(fd), NULL);
    return true;
}

static void *accept_connections(void *data)
{
    TvListener *listener = data;
    struct pollfd fds[] = {{listener->cancel[0], POLLRDHUP}, {listener->socket, POLLIN}};
    while (!fds[0].revents && listener->role.is_wanted(listener->role.data))
        if (poll(fds, 2, CHECK_INTERVAL_MS) > 0 && fds[1].revents && !admit(listener))
            poll(fds, 1, CROWDED_RETRY_MS);
    tv_close(&listener->socket);
    return NULL;
}

static bool bind_loopback(int fd, int *port, GError **error)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)*port), {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &size) == 0) {
        *port = ntohs(address.sin_port);
        return true;
    }
    if (errno == EADDRINUSE || errno == EACCES)
        return tv_fail(error, TV_ERROR_CONFLICT,
                       "the host's port %d is %s; name another, or let toolvm pick one", *port,
                       errno == EACCES ? "for root alone" : "in use");
    return tv_fail_errno(error, "cannot listen on loopback");
}

TvListener *tv_listener_new(int port, const TvListenerRole *role, GError **error)
{
    g_autofd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    g_autofree TvListener *listener = g_new0(TvListener, 1);
    if (!bind_loopback(fd, &port, error))
        return NULL;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, listener->cancel) < 0) {
        tv_set_errno(error, "cannot listen on loopback");
        return NULL;
    }
    listener->role = *role;
    listener->socket = g_steal_fd(&fd);
    listener->port = port;
    listener->servers = g_thread_pool_new(serve, listener, -1, false, NULL);
    listener->acceptor = g_thread_new("port", accept_connections, listener);
    return g_steal_pointer(&listener);
}

int tv_listener_port(const TvListener *listener)
{
    return listener->port;
}

void tv_listener_free(TvListener *listener)
{
    shutdown(listener->cancel[1], SHUT_RDWR);
    g_thread_join(listener->acceptor);
    g_thread_pool_free(listener->servers, false, true);
    close(listener->cancel[0]);
    close(listener->cancel[1]);
    g_free(listener);
}
