/* A channel's way in: the one reader of a peer's bytes. It checks each head before it allocates,
 * and ends the channel at the first frame that breaks a rule. */
#include "wire/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

#define CONTROLS_MAX 64

/* Silence is counted in ticks of this thread and not by the clock, so that a host which was
 * suspended or starved does not blame its peers. */
#define TICKS_OF_PATIENCE 10

typedef struct {
    TvChannel *channel;
    TvFrameHead head;
    size_t head_filled;
    TvMessage *message; /* the one whose payload is arriving */
    size_t filled;
    bool heard;
    int silent_ticks;
} Reader;

static bool head_is_valid(const TvFrameHead *head, bool to_follower)
{
    static const struct {
        size_t size_max;
        bool to_leader, to_follower;
    } RULES[] = {
        [TV_FRAME_HELLO] = {TV_REQUEST_MAX, false, true},
        [TV_FRAME_OPEN] = {TV_REQUEST_MAX, false, true},
        [TV_FRAME_DATA] = {TV_CHUNK_MAX, true, true},
        [TV_FRAME_CREDIT] = {sizeof(uint32_t), true, true},
        [TV_FRAME_CONTROL] = {TV_CONTROL_MAX, true, true},
        [TV_FRAME_CLOSE] = {TV_RESULT_MAX, true, true},
        [TV_FRAME_PING] = {0, false, true},
        [TV_FRAME_PONG] = {0, true, false},
        [TV_FRAME_HOLD] = {0, false, true},
        [TV_FRAME_HELD] = {0, true, false},
        [TV_FRAME_RELEASE] = {0, false, true},
        [TV_FRAME_NOTE] = {TV_NOTE_MAX, true, true},
    };
    return head->type < sizeof RULES / sizeof *RULES && head->reserved == 0 &&
           head->size <= RULES[head->type].size_max &&
           (to_follower ? RULES[head->type].to_follower : RULES[head->type].to_leader);
}

static TvStream *find_stream(const TvChannel *channel, uint32_t id)
{
    TvStream *stream = channel->streams;
    while (stream && stream->id != id)
        stream = stream->next;
    return stream;
}

static bool add_credit(TvStream *stream, const TvMessage *message)
{
    uint32_t credit = 0;
    if (message->head.size != sizeof credit)
        return false;
    memcpy(&credit, message->bytes, sizeof credit);
    stream->credit += credit;
    return stream->credit <= TV_WINDOW;
}

static bool deliver_to_stream(TvChannel *channel, TvMessage **message)
{
    const TvFrameHead head = (*message)->head;
    TvStream *stream = find_stream(channel, head.stream);
    if (!stream) /* Frames may cross this side's close. */
        return head.stream > 0 && head.stream <= channel->last_id;

    tv_stream_ring(stream);
    switch (head.type) {
    case TV_FRAME_DATA:
        tv_queue_push(&stream->data, tv_message_steal(message));
        return stream->data.cost + stream->taken <= TV_WINDOW;
    case TV_FRAME_CREDIT:
        return add_credit(stream, *message);
    case TV_FRAME_CONTROL:
        tv_queue_push(&stream->controls, tv_message_steal(message));
        if (stream->controls.cost > CONTROLS_MAX * (TV_CONTROL_MAX + TV_FRAME_COST))
            free(tv_queue_pop(&stream->controls));
        return true;
    default:
        stream->result = tv_message_steal(message);
        tv_stream_detach(stream, TV_FLOW_CLOSED);
        return true;
    }
}

/* A restored guest meets a new leader, who knows nothing of what came before. */
static void start_afresh(TvChannel *channel)
{
    while (channel->streams)
        tv_stream_detach(channel->streams, TV_FLOW_BROKEN);
    tv_queue_clear(&channel->backlog);
    channel->written = 0;
    channel->held = false;
    channel->last_id = 0;
}

static bool accept_stream(TvChannel *channel, TvMessage **request, TvStream **opened)
{
    const uint32_t id = (*request)->head.stream;
    if (id <= channel->last_id || channel->stream_count >= TV_STREAMS_MAX)
        return false;
    channel->last_id = id;
    *opened = tv_stream_new(channel, id);
    if (*opened)
        (*opened)->request = tv_message_steal(request);
    else
        tv_channel_post(channel, id, tv_message_new(TV_FRAME_CLOSE, 0));
    return true;
}

static bool deliver(TvChannel *channel, TvMessage **message, TvStream **opened)
{
    TV_CHANNEL_LOCKED(channel);
    if (channel->end)
        return false;
    switch ((*message)->head.type) {
    case TV_FRAME_HELLO:
        start_afresh(channel);
        return accept_stream(channel, message, opened);
    case TV_FRAME_OPEN:
        return accept_stream(channel, message, opened);
    case TV_FRAME_PING:
        tv_channel_post(channel, 0, tv_message_new(TV_FRAME_PONG, 0));
        return true;
    case TV_FRAME_PONG:
        return true;
    case TV_FRAME_HOLD:
        tv_channel_post(channel, (*message)->head.stream, tv_message_new(TV_FRAME_HELD, 0));
        return true;
    case TV_FRAME_RELEASE:
        channel->held = false;
        return true;
    default:
        return deliver_to_stream(channel, message);
    }
}

static bool finish_frame(Reader *reader)
{
    if (!reader->message || reader->filled < reader->message->head.size)
        return true;
    TV_AUTO_MESSAGE message = tv_message_steal(&reader->message);
    const TvChannelRole *role = &reader->channel->role;
    if (message->head.type == TV_FRAME_NOTE)
        return role->hear && role->hear(message, role->data);
    TvStream *opened = NULL;
    const bool valid = deliver(reader->channel, &message, &opened);
    if (opened)
        role->serve(opened, role->data);
    return valid;
}

static bool begin_frame(Reader *reader)
{
    if (reader->head_filled < sizeof reader->head)
        return true;
    if (!head_is_valid(&reader->head, reader->channel->role.serve != NULL))
        return false;
    reader->message = tv_message_new(reader->head.type, reader->head.size);
    reader->message->head = reader->head;
    reader->filled = reader->head_filled = 0;
    return finish_frame(reader);
}

/* One read takes the rest of a payload, in place, and the next head with it. */
static TvChannelEnd read_available(Reader *reader)
{
    for (;;) {
        TvMessage *message = reader->message;
        const struct iovec parts[] = {
            {message ? message->bytes + reader->filled : NULL,
             message ? message->head.size - reader->filled : 0},
            {(char *)&reader->head + reader->head_filled,
             sizeof reader->head - reader->head_filled},
        };
        const ssize_t count =
            readv(reader->channel->fd, message ? parts : parts + 1, 1 + !!message);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return TV_END_NOT_YET;
        if (count <= 0)
            return TV_END_HUNG_UP;

        const size_t payload = (size_t)count < parts[0].iov_len ? (size_t)count : parts[0].iov_len;
        reader->filled += payload;
        reader->head_filled += (size_t)count - payload;
        reader->heard = true;
        reader->silent_ticks = 0;
        if (!finish_frame(reader) || !begin_frame(reader))
            return TV_END_GARBAGE;
        /* Writing gets its turn between frames. */
        if (message && payload == parts[0].iov_len)
            return TV_END_NOT_YET;
    }
}

static void tick(Reader *reader)
{
    TvChannel *channel = reader->channel;
    TV_CHANNEL_LOCKED(channel);
    if (!reader->heard || !channel->streams || channel->held)
        reader->silent_ticks = 0;
    else if (++reader->silent_ticks > TICKS_OF_PATIENCE)
        tv_channel_fail(channel, TV_END_SILENT);
    else
        tv_channel_post(channel, 0, tv_message_new(TV_FRAME_PING, 0));
}

static TvChannelEnd write_available(TvChannel *channel, short *events)
{
    TV_CHANNEL_LOCKED(channel);
    tv_channel_flush(channel);
    *events = channel->backlog.first && !channel->held ? POLLIN | POLLOUT : POLLIN;
    return channel->end;
}

TvChannelEnd tv_channel_run(TvChannel *channel)
{
    Reader reader = {.channel = channel};
    struct pollfd fds[] = {{.fd = channel->fd}, {.fd = channel->bell, .events = POLLIN}};
    const int patience = channel->role.patience_ms;
    TvChannelEnd end = TV_END_NOT_YET;
    while (!(end = write_available(channel, &fds[0].events))) {
        const int ready = poll(fds, 2, patience ? patience / TICKS_OF_PATIENCE : -1);
        if (ready == 0)
            tick(&reader);
        if (ready <= 0)
            continue;
        eventfd_t rings = 0;
        if (fds[1].revents)
            eventfd_read(channel->bell, &rings);
        if (fds[0].revents & ~POLLOUT && (end = read_available(&reader)))
            tv_channel_end(channel, end);
    }
    tv_message_clear(&reader.message);
    return end;
}
