/* Resolves and connects, from the host. */
#include "sandbox/network/dial.h"

#include "base/json.h"
#include "config/target.h"
#include "wire/stream.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>

#define ADDRESSES_MAX 16
#define CONNECT_PATIENCE_MS 30000
#define HEAD_START_MS 250 /* RFC 8305 */

/* The resolver cannot be interrupted, so it gets a thread that may outlive its asker. */
typedef struct {
    char *host;
    int done;
    _Atomic int status;
    struct addrinfo *found;
} Lookup;

static void clear_lookup(void *data)
{
    Lookup *lookup = data;
    g_free(lookup->host);
    tv_close(&lookup->done);
    g_clear_pointer(&lookup->found, freeaddrinfo);
}

static void lookup_unref(Lookup *lookup)
{
    g_atomic_rc_box_release_full(lookup, clear_lookup);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lookup, lookup_unref)

static void *look_up(void *data)
{
    g_autoptr(Lookup) lookup = data;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    lookup->status = getaddrinfo(lookup->host, NULL, &hints, &lookup->found);
    eventfd_write(lookup->done, 1);
    return NULL;
}

static bool ask_resolver(const char *host, int cancel_fd, GArray *addresses, GError **error)
{
    g_autoptr(Lookup) lookup = g_atomic_rc_box_new(Lookup);
    *lookup = (Lookup){g_strdup(host), eventfd(0, EFD_CLOEXEC)};
    if (lookup->done < 0)
        return tv_fail_errno(error, "cannot look up the name");
    GThread *thread = g_thread_try_new("resolver", look_up, g_atomic_rc_box_acquire(lookup), NULL);
    if (!thread) {
        g_atomic_rc_box_release(lookup);
        return tv_fail(error, TV_ERROR_HOST, "the host can start no more threads");
    }
    g_thread_unref(thread);
    struct pollfd fds[2] = {{lookup->done, POLLIN}};
    if (tv_wait_poll(&(TvWait){.cancel_fd = cancel_fd}, fds, 1) != TV_FLOW_OK)
        return tv_fail_cancelled(error);

    const int status = lookup->status;
    TvAddress address;
    for (const struct addrinfo *each = status ? NULL : lookup->found; each; each = each->ai_next)
        if (addresses->len < ADDRESSES_MAX && tv_address_from_socket(each->ai_addr, &address))
            g_array_append_val(addresses, address);
    return addresses->len > 0 ||
           tv_fail(error, TV_ERROR_NOT_FOUND, "the host cannot resolve the name (%s)",
                   gai_strerror(status ? status : EAI_NONAME));
}

static bool add_literal(GArray *addresses, const char *text)
{
    TvAddress address;
    return text && tv_address_parse(text, &address) && g_array_append_val(addresses, address);
}

GArray *tv_dial_resolve(const char *host, const json_t *hosts, int cancel_fd, GError **error)
{
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(TvAddress));
    const bool found = g_str_equal(host, "localhost")
                           ? add_literal(addresses, "127.0.0.1") && add_literal(addresses, "::1")
                           : add_literal(addresses, host) ||
                                 add_literal(addresses, tv_json_text(hosts, host)) ||
                                 ask_resolver(host, cancel_fd, addresses, error);
    return found ? g_steal_pointer(&addresses) : NULL;
}

static int begin_connecting(const TvAddress *address, uint16_t port)
{
    struct sockaddr_in6 six = {AF_INET6, htons(port)};
    struct sockaddr_in four = {AF_INET, htons(port)};
    memcpy(&six.sin6_addr, address->bytes, sizeof six.sin6_addr);
    four.sin_addr.s_addr = six.sin6_addr.s6_addr32[3];
    const bool is_four = IN6_IS_ADDR_V4MAPPED(&six.sin6_addr);

    int fd = socket(is_four ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 &&
        (is_four ? connect(fd, (struct sockaddr *)&four, sizeof four)
                 : connect(fd, (struct sockaddr *)&six, sizeof six)) < 0 &&
        errno != EINPROGRESS)
        tv_close(&fd);
    return fd;
}

typedef struct {
    struct pollfd sockets[ADDRESSES_MAX + 1];
    size_t started, waiting;
    int cause;
} Race;

static void race_clear(Race *race)
{
    for (size_t i = 0; i < race->started; i++)
        tv_close(&race->sockets[i].fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Race, race_clear)

/* That the host lacks IPv6 says less than what a server answered. */
static void note_cause(Race *race, int cause)
{
    if (race->cause != ECONNREFUSED)
        race->cause = cause;
}

static void enter_next(Race *race, const GArray *addresses, uint16_t port)
{
    while (race->started < addresses->len) {
        const int fd = begin_connecting(&g_array_index(addresses, TvAddress, race->started), port);
        race->sockets[race->started++] = (struct pollfd){fd, POLLOUT};
        if (fd >= 0) {
            race->waiting++;
            return;
        }
        note_cause(race, errno);
    }
}

/* The index of one that has connected, or -1. */
static int find_winner(Race *race)
{
    for (size_t i = 0; i < race->started; i++) {
        int cause = 0;
        if (!race->sockets[i].revents)
            continue;
        getsockopt(race->sockets[i].fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
        if (!cause)
            return (int)i;
        note_cause(race, cause);
        tv_close(&race->sockets[i].fd);
        race->waiting--;
    }
    return -1;
}

int tv_dial_connect(const GArray *addresses, uint16_t port, int cancel_fd, TvAddress *reached,
                    GError **error)
{
    g_auto(Race) race = {0};
    TvWait wait = {tv_clock_ms() + CONNECT_PATIENCE_MS, .cancel_fd = cancel_fd};
    TvFlow flow = TV_FLOW_OK;
    for (enter_next(&race, addresses, port); race.waiting && flow == TV_FLOW_OK;
         enter_next(&race, addresses, port)) {
        wait.patience_ms = race.started < addresses->len ? HEAD_START_MS : 0;
        const int winner =
            tv_wait_poll(&wait, race.sockets, race.started) == TV_FLOW_OK ? find_winner(&race) : -1;
        if (winner >= 0) {
            const int fd = g_steal_fd(&race.sockets[winner].fd);
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
            *reached = g_array_index(addresses, TvAddress, winner);
            return fd;
        }
        flow = tv_wait_check(&wait);
    }
    if (flow == TV_FLOW_CANCELLED)
        tv_set_cancelled(error);
    else
        tv_set_error(error, flow == TV_FLOW_OK ? TV_ERROR_HOST : TV_ERROR_TIMED_OUT,
                     "the host cannot connect (%s)",
                     g_strerror(flow == TV_FLOW_OK ? race.cause : ETIMEDOUT));
    return -1;
}
