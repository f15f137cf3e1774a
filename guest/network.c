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

static int resolver, syns_4, syns_6;

/* The ports of localhost that lead to the host's. The host changes them one request at a time. */
static struct {
    _Atomic uint16_t port;
    int sockets[2]; /* one for each family */
} held[HELD_PORTS_MAX];
static _Atomic size_t held_count;

static bool is_held(uint16_t port)
{
    for (size_t i = 0; i < held_count; i++)
        if (held[i].port == port)
            return true;
    return false;
}

/* In host order; 0 for an IPv6 address. */
static uint32_t ipv4_of(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) ? ntohl(address->s6_addr32[3]) : 0;
}

static bool is_own(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) || ipv4_of(address) == TV_OWN_ADDRESS ||
           ipv4_of(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* NULL for a connection within the guest. One to an address that a user has added also comes from
 * that address. */
static const char *host_of(const TvAttempt *attempt, char digits[INET6_ADDRSTRLEN])
{
    const struct in6_addr *to = &attempt->to.sin6_addr;
    if (IN6_IS_ADDR_LOOPBACK(to) || ipv4_of(to) == INADDR_LOOPBACK)
        return is_held(ntohs(attempt->to.sin6_port)) ? "localhost" : NULL;
    if (is_own(to) || !is_own(&attempt->from.sin6_addr))
        return NULL;
    const char *name = tv_resolver_name(ipv4_of(to));
    return name ? name : inet_ntop(AF_INET6, to, digits, INET6_ADDRSTRLEN);
}

static void take_syn(TvChannel *channel, int family)
{
    TvAttempt attempt;
    char digits[INET6_ADDRSTRLEN];
    const char *host = tv_handshake_next(family, &attempt) ? host_of(&attempt, digits) : NULL;
    if (host)
        tv_knock(channel, &attempt, host);
}

static void *watch(void *channel)
{
    for (;;) {
        struct pollfd sources[] = {{resolver, POLLIN}, {syns_4, POLLIN}, {syns_6, POLLIN}};
        poll(sources, sizeof sources / sizeof *sources, -1);
        if (sources[0].revents)
            tv_resolver_serve(resolver);
        if (sources[1].revents)
            take_syn(channel, AF_INET);
        if (sources[2].revents)
            take_syn(channel, AF_INET6);
    }
    return NULL;
}

bool tv_network_start(TvChannel *channel)
{
    resolver = tv_resolver_open();
    syns_4 = tv_handshake_watch(AF_INET);
    syns_6 = tv_handshake_watch(AF_INET6);
    return resolver >= 0 && syns_4 >= 0 && syns_6 >= 0 && tv_routes_add() &&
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
        tv_fd_clear(&held[i].sockets[0]);
        tv_fd_clear(&held[i].sockets[1]);
        held[i] = held[held_count - 1];
        held_count--;
    }
}

static bool hold(uint16_t port)
{
    int four = tv_handshake_hold_port(tv_address_mapped(INADDR_LOOPBACK), port);
    int six = tv_handshake_hold_port(in6addr_loopback, port);
    if (four < 0 || six < 0 || held_count == HELD_PORTS_MAX) {
        tv_fd_clear(&four);
        tv_fd_clear(&six);
        return false;
    }
    held[held_count].port = port;
    held[held_count].sockets[0] = four;
    held[held_count].sockets[1] = six;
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
