/* Running ends of a channel, and a raw peer that writes frames by hand. */
#pragma once

#include "unit.h"

#include "wire/channel.h"
#include "wire/fault.h"

#include <signal.h>
#include <sys/socket.h>

/* Only a hang reaches the first; the second is for what must not happen. */
#define PATIENTLY (&(const TvWait){.patience_ms = 20000, .cancel_fd = -1})
#define BRIEFLY (&(const TvWait){.patience_ms = 50, .cancel_fd = -1})

typedef struct {
    TvChannel *channel;
    GThread *thread;
    GAsyncQueue *served; /* a follower's streams */
    int raw;             /* the other end of its socket, unless another End has that */
} End;

static inline void *end_run(void *channel)
{
    return GINT_TO_POINTER(tv_channel_run(channel));
}

static inline void end_serve(TvStream *stream, void *served)
{
    g_async_queue_push(served, stream);
}

static inline void drop_stream(void *stream)
{
    tv_stream_close(stream, NULL);
}

static inline End end_on(int fd, bool follower, int patience_ms)
{
    signal(SIGPIPE, SIG_IGN);
    End end = {.served = g_async_queue_new_full(drop_stream), .raw = -1};
    end.channel =
        tv_channel_new(fd, &(TvChannelRole){follower ? end_serve : NULL, end.served, patience_ms});
    end.thread = g_thread_new("channel", end_run, end.channel);
    return end;
}

static inline End end_new(bool follower, int patience_ms)
{
    int pair[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), errno);
    End end = end_on(pair[0], follower, patience_ms);
    end.raw = pair[1];
    return end;
}

static inline End leader_new(void)
{
    return end_new(false, 0);
}

static inline End follower_new(void)
{
    return end_new(true, 0);
}

static inline End follower_of(End *leader)
{
    return end_on(g_steal_fd(&leader->raw), true, 0);
}

static inline TvChannelEnd end_await(End *end)
{
    return GPOINTER_TO_INT(g_thread_join(g_steal_pointer(&end->thread)));
}

/* Lets it read all that the raw peer wrote. TV_END_HUNG_UP then means that all of it was valid. */
static inline TvChannelEnd end_verdict(End *end)
{
    shutdown(end->raw, SHUT_WR);
    return end_await(end);
}

static inline void end_clear(End *end)
{
    tv_channel_end(end->channel, TV_END_CLOSED);
    if (end->thread)
        end_await(end);
    g_async_queue_unref(end->served);
    tv_channel_unref(end->channel);
    tv_fd_clear(&end->raw);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(End, end_clear)

static inline TvStream *end_open(const End *leader)
{
    TvStream *stream = tv_channel_open(leader->channel, tv_message_new(TV_FRAME_OPEN, 0));
    assert_non_null(stream);
    return stream;
}

static inline TvStream *end_accept(const End *follower)
{
    TvStream *stream = g_async_queue_timeout_pop(follower->served, PATIENTLY->patience_ms * 1000);
    assert_non_null(stream);
    return stream;
}

/* A NULL payload stands for zeros. The end may have stopped reading, which a test learns from it.
 */
static inline void raw_send(const End *end, TvFrameHead head, const void *payload)
{
    g_autofree char *frame = g_malloc0(sizeof head + head.size);
    memcpy(frame, &head, sizeof head);
    if (payload)
        memcpy(frame + sizeof head, payload, head.size);
    tv_fd_write(end->raw, frame, sizeof head + head.size);
}

/* Drops the payload. */
static inline TvFrameHead raw_receive(const End *end)
{
    TvFrameHead head;
    assert_int_equal(recv(end->raw, &head, sizeof head, MSG_WAITALL), sizeof head);
    g_autofree char *payload = g_malloc(head.size);
    if (head.size > 0)
        assert_int_equal(recv(end->raw, payload, head.size, MSG_WAITALL), head.size);
    return head;
}

static inline void put_text(TvStream *stream, const char *text)
{
    assert_int_equal(
        tv_stream_put(stream, PATIENTLY, tv_message_data(TV_LANE_BYTES, text, strlen(text))),
        TV_FLOW_OK);
}

static inline void assert_receives(TvStream *stream, const char *text)
{
    TV_AUTO_MESSAGE data = NULL;
    assert_int_equal(tv_stream_receive(stream, PATIENTLY, &data), TV_FLOW_OK);
    assert_string_equal(data->bytes, text);
}

static inline GBytes *random_bytes(GRand *random, size_t size)
{
    uint8_t *bytes = g_malloc(size + 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)g_rand_int(random);
    return g_bytes_new_take(bytes, size);
}
