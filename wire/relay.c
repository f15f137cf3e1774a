/* Joins a connected socket to a stream. Neither direction ever waits for the other. */
#include "wire/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

typedef struct {
    TvStream *stream;
    int socket;
    const TvMeter *meter; /* or NULL */
    bool reading, writing;
    bool failed;
    TvMessage *pending; /* being written to the socket */
    size_t written;
} Relay;

static bool admit(Relay *relay, const TvMessage *chunk)
{
    relay->failed = relay->meter && !relay->meter->admit(chunk->head.size, relay->meter->data);
    return !relay->failed;
}

static void write_pending(Relay *relay)
{
    const size_t left = relay->pending->head.size - relay->written;
    const ssize_t count =
        left ? send(relay->socket, relay->pending->bytes + relay->written, left, MSG_NOSIGNAL) : 0;
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        shutdown(relay->socket, SHUT_WR);
        relay->writing = false;
    } else if ((size_t)count < left) {
        relay->written += (size_t)count;
        return;
    }
    tv_message_clear(&relay->pending);
    relay->written = 0;
}

/* Other than TV_FLOW_OK once the stream has ended and all its data is written. */
static TvFlow write_available(Relay *relay)
{
    do {
        if (!relay->pending) {
            const TvFlow flow = tv_stream_take(relay->stream, &relay->pending);
            if (!relay->pending)
                return flow;
            if (!admit(relay, relay->pending))
                return TV_FLOW_CANCELLED;
        }
        write_pending(relay);
    } while (!relay->pending);
    return TV_FLOW_OK;
}

static void read_once(Relay *relay)
{
    TV_AUTO_MESSAGE chunk = tv_message_read(TV_LANE_BYTES, relay->socket);
    if (!chunk) {
        relay->failed = errno != EAGAIN && errno != EINTR;
        return;
    }
    relay->reading = chunk->head.size > 0;
    if (admit(relay, chunk))
        tv_stream_send(relay->stream, tv_message_steal(&chunk));
}

/* False when there is no more to do. */
static bool step(Relay *relay, const TvWait *wait)
{
    struct pollfd fds[3] = {tv_stream_watch(relay->stream)};
    if (write_available(relay) != TV_FLOW_OK) {
        relay->failed |= relay->writing;
        return false;
    }
    if (!relay->reading && !relay->writing)
        return false;

    const bool may_read = relay->reading && tv_stream_has_room(relay->stream);
    const short events = (short)((may_read ? POLLIN : 0) | (relay->pending ? POLLOUT : 0));
    fds[1] = (struct pollfd){events || !relay->reading ? relay->socket : -1, events};
    relay->failed = tv_stream_state(relay->stream) == TV_FLOW_BROKEN ||
                    tv_wait_poll(wait, fds, 2) != TV_FLOW_OK;
    if (!relay->failed && may_read && fds[1].revents & ~POLLOUT)
        read_once(relay);
    else if (!relay->reading && fds[1].revents & POLLHUP)
        return false; /* It has said all, and can take no more. */
    return !relay->failed;
}

bool tv_relay_metered(TvStream *stream, int socket, const TvWait *wait, const TvMeter *meter)
{
    fcntl(socket, F_SETFL, O_NONBLOCK);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    Relay relay = {stream, socket, meter, .reading = true, .writing = true};
    while (step(&relay, wait))
        continue;
    tv_message_clear(&relay.pending);
    if (relay.failed)
        setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    return !relay.failed;
}

void tv_relay(TvStream *stream, int socket, const TvWait *wait)
{
    tv_relay_metered(stream, socket, wait, NULL);
}
