/* Connects a stream to a server that listens in the guest. */
#include "guest/agent.h"
#include "wire/relay.h"

#include <errno.h>
#include <netinet/in.h>

static int connect_to(const void *address, socklen_t size)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, address, size) < 0)
        tv_fd_clear(&fd);
    return fd;
}

/* A server that binds "localhost" may have got either address. */
static int connect_to_loopback(uint16_t port)
{
    const struct sockaddr_in four = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const struct sockaddr_in6 six = {AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT};
    const int fd = connect_to(&four, sizeof four);
    return fd < 0 && errno == ECONNREFUSED ? connect_to(&six, sizeof six) : fd;
}

bool tv_serve_port(TvJob *job)
{
    const uint16_t port = (uint16_t)tv_message_number(job->request, "port", 0);
    TV_AUTO_FD fd = connect_to_loopback(port);
    if (fd < 0)
        return tv_fault(&job->fault, errno, "cannot connect to port %d", port);
    tv_relay(job->stream, fd, TV_WAIT_FOREVER);
    return true;
}
