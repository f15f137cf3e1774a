/* Watches for queries and connections, and tells which of those are meant for the outside. */
#include "guest/network.h"

#include "guest/agent.h"
#include "guest/knock.h"
#include "guest/resolver.h"
#include "guest/routes.h"
#include "guest/trust.h"

#include <arpa/inet.h>
#include <stdlib.h>

#define HELD_PORTS_MAX 1024

static struct pollfd sources[2];

/* The ports of localhost that lead to the host's. The host changes them one request at a time. */
static struct {
    _Atomic uint16_t port;
    int socket;
} held[HELD_PORTS_MAX];
static _Atomic size_t held_count;

static bool is_held(uint16_t port)
{
    for (size_t i = 0; i < held_count; i++)
        if (held[i].port == port)
            return true;
    return false;
}

static bool is_loopback(uint32_t address)
{
    return address >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* NULL for a connection within the guest. */
static const char *host_of(const TvAttempt *attempt, char digits[INET_ADDRSTRLEN])
{
    const uint32_t from = ntohl(attempt->from.sin_addr.s_addr);
    const uint32_t to = ntohl(attempt->to.sin_addr.s_addr);
    if (to == INADDR_LOOPBACK && is_held(ntohs(attempt->to.sin_port)))
        return "localhost";
    if (is_loopback(to) || to == TV_OWN_ADDRESS || (from != TV_OWN_ADDRESS && !is_loopback(from)))
        return NULL;
    const char *name = tv_resolver_name(to);
    return name ? name : inet_ntop(AF_INET, &attempt->to.sin_addr, digits, INET_ADDRSTRLEN);
}

static void *watch(void *channel)
{
    for (;;) {
        if (poll(sources, 2, -1) <= 0)
            continue;
        if (sources[0].revents)
            tv_resolver_serve(sources[0].fd);
        TvAttempt attempt;
        char digits[INET_ADDRSTRLEN];
        const char *host =
            sources[1].revents && tv_handshake_next(&attempt) ? host_of(&attempt, digits) : NULL;
        if (host)
            tv_knock(channel, &attempt, host);
    }
    return NULL;
}

bool tv_network_start(TvChannel *channel)
{
    sources[0] = (struct pollfd){tv_resolver_open(), POLLIN};
    sources[1] = (struct pollfd){tv_handshake_watch(), POLLIN};
    return sources[0].fd >= 0 && sources[1].fd >= 0 && tv_routes_add() &&
           tv_thread_start(watch, channel);
}

static uint16_t port_of(const char *digits)
{
    return (uint16_t)strtoul(digits, NULL, 10);
}

static bool is_wanted(const TvMessage *request, uint16_t port)
{
    for (const char *text = NULL; (text = tv_message_next(request, "local", text));)
        if (port_of(text) == port)
            return true;
    return false;
}

static void release_unwanted(const TvMessage *request)
{
    for (size_t i = held_count; i-- > 0;) {
        if (is_wanted(request, held[i].port))
            continue;
        tv_fd_clear(&held[i].socket);
        held[i].port = held[held_count - 1].port;
        held[i].socket = held[held_count - 1].socket;
        held_count--;
    }
}

static bool hold(uint16_t port)
{
    const int socket = held_count < HELD_PORTS_MAX ? tv_handshake_hold_port(port) : -1;
    if (socket < 0)
        return false;
    held[held_count].port = port;
    held[held_count].socket = socket;
    held_count++;
    return true;
}

bool tv_serve_network(TvJob *job)
{
    release_unwanted(job->request);
    for (const char *port = NULL; (port = tv_message_next(job->request, "local", port));)
        if (!is_held(port_of(port)) && !hold(port_of(port)))
            tv_message_add(&job->result, "taken", port);
    const char *certificate = tv_message_text(job->request, "certificate");
    return !certificate || tv_trust_add(certificate, &job->fault);
}
