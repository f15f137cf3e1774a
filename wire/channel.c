/* A channel's life, and its way out: whoever sends writes at once, as far as the descriptor takes
 * it, and tv_channel_run writes the rest. So no sender ever waits for the peer here. */
#include "wire/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

/* Only a peer that has stopped reading lets this much pile up. */
#define BACKLOG_MAX ((size_t)32 * 1024 * 1024)

#define FRAMES_AT_ONCE 4

TvChannel *tv_channel_new(int fd, const TvChannelRole *role)
{
    const int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0) {
        close(fd);
        return NULL;
    }
    fcntl(fd, F_SETFL, O_NONBLOCK);
    TvChannel *channel = malloc(sizeof *channel);
    if (!channel)
        abort();
    *channel = (TvChannel){.references = 1, .fd = fd, .bell = bell, .role = *role};
    pthread_mutex_init(&channel->lock, NULL);
    return channel;
}

void tv_channel_unref(TvChannel *channel)
{
    if (__atomic_sub_fetch(&channel->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    tv_queue_clear(&channel->backlog);
    close(channel->fd);
    close(channel->bell);
    pthread_mutex_destroy(&channel->lock);
    free(channel);
}

void tv_channel_fail(TvChannel *channel, TvChannelEnd reason)
{
    if (channel->end)
        return;
    channel->end = reason;
    while (channel->streams)
        tv_stream_detach(channel->streams, TV_FLOW_BROKEN);
    tv_queue_clear(&channel->backlog);
    eventfd_write(channel->bell, 1);
}

void tv_channel_end(TvChannel *channel, TvChannelEnd reason)
{
    TV_CHANNEL_LOCKED(channel);
    tv_channel_fail(channel, reason);
}

static size_t frame_size(const TvMessage *message)
{
    return sizeof message->head + message->head.size;
}

static bool is_last_before_hold(const TvMessage *message)
{
    return message->head.type == TV_FRAME_HOLD || message->head.type == TV_FRAME_HELD;
}

static ssize_t write_next_frames(const TvChannel *channel)
{
    struct iovec parts[FRAMES_AT_ONCE];
    int count = 0;
    size_t skipped = channel->written;
    for (TvMessage *message = channel->backlog.first; message && count < FRAMES_AT_ONCE;
         message = is_last_before_hold(message) ? NULL : message->next) {
        char *frame = (char *)message + offsetof(TvMessage, head);
        parts[count++] = (struct iovec){frame + skipped, frame_size(message) - skipped};
        skipped = 0;
    }
    return writev(channel->fd, parts, count);
}

static void drop_written_frames(TvChannel *channel)
{
    while (channel->backlog.first && channel->written >= frame_size(channel->backlog.first)) {
        TV_AUTO_MESSAGE message = tv_queue_pop(&channel->backlog);
        channel->written -= frame_size(message);
        channel->held = is_last_before_hold(message);
    }
}

void tv_channel_flush(TvChannel *channel)
{
    const bool was_full = channel->backlog.cost >= TV_BACKLOG_FULL;
    while (channel->backlog.first && !channel->held) {
        const ssize_t count = write_next_frames(channel);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        /* A peer that is gone may have left its last words, so the reader ends the channel. */
        channel->written =
            count < 0 ? frame_size(channel->backlog.first) : channel->written + (size_t)count;
        drop_written_frames(channel);
    }
    if (was_full && channel->backlog.cost < TV_BACKLOG_FULL)
        for (TvStream *stream = channel->streams; stream; stream = stream->next)
            tv_stream_ring(stream);
}

static void start_writing(TvChannel *channel)
{
    channel->corked = false;
    tv_channel_flush(channel);
    if (channel->backlog.first)
        eventfd_write(channel->bell, 1);
}

void tv_channel_post(TvChannel *channel, uint32_t stream, TvMessage *message)
{
    if (channel->backlog.cost > BACKLOG_MAX)
        tv_channel_fail(channel, TV_END_SILENT);
    if (channel->end) {
        free(message);
        return;
    }
    const bool was_idle = !channel->backlog.first;
    message->head.stream = stream;
    tv_queue_push(&channel->backlog, message);
    if (channel->corked ? channel->backlog.cost >= TV_CHUNK_MAX : was_idle)
        start_writing(channel);
}

void tv_channel_cork(TvChannel *channel)
{
    TV_CHANNEL_LOCKED(channel);
    channel->corked = true;
}

void tv_channel_uncork(TvChannel *channel)
{
    TV_CHANNEL_LOCKED(channel);
    start_writing(channel);
}

TvStream *tv_channel_open(TvChannel *channel, TvMessage *request)
{
    TV_AUTO_MESSAGE owned = request;
    if (request->head.size > TV_REQUEST_MAX) {
        errno = E2BIG;
        return NULL;
    }
    TV_CHANNEL_LOCKED(channel);
    const bool crowded = channel->stream_count >= TV_STREAMS_MAX ||
                         channel->backlog.cost > BACKLOG_MAX / 2 || channel->last_id == UINT32_MAX;
    if (crowded && request->head.type != TV_FRAME_HOLD) {
        errno = EMFILE;
        return NULL;
    }
    TvStream *stream = tv_stream_new(channel, ++channel->last_id);
    if (!stream)
        return NULL;
    tv_channel_post(channel, stream->id, tv_message_steal(&owned));
    if (channel->end)
        tv_stream_detach(stream, TV_FLOW_BROKEN);
    return stream;
}

void tv_channel_tell(TvChannel *channel, TvMessage *note)
{
    TV_CHANNEL_LOCKED(channel);
    tv_channel_post(channel, 0, note);
}

TvFlow tv_channel_hold(TvChannel *channel, const TvWait *wait)
{
    TV_AUTO_STREAM stream = tv_channel_open(channel, tv_message_new(TV_FRAME_HOLD, 0));
    const TvFlow flow = stream ? tv_stream_await(stream, wait) : TV_FLOW_BROKEN;
    if (flow != TV_FLOW_CLOSED)
        return flow;
    TV_CHANNEL_LOCKED(channel);
    if (!channel->held)
        tv_channel_fail(channel, TV_END_GARBAGE);
    return channel->end ? TV_FLOW_BROKEN : TV_FLOW_OK;
}

void tv_channel_release(TvChannel *channel)
{
    TV_CHANNEL_LOCKED(channel);
    if (channel->end)
        return;
    TvQueue waiting = channel->backlog;
    channel->backlog = (TvQueue){0};
    tv_queue_push(&channel->backlog, tv_message_new(TV_FRAME_RELEASE, 0));
    while (waiting.first)
        tv_queue_push(&channel->backlog, tv_queue_pop(&waiting));
    channel->held = false;
    start_writing(channel);
}
