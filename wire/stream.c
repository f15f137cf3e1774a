/* One stream of a channel: its flow control, and its end. */
#include "wire/internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

TvStream *tv_stream_new(TvChannel *channel, uint32_t id)
{
    const int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        return NULL;
    TvStream *stream = malloc(sizeof *stream);
    if (!stream)
        abort();
    *stream = (TvStream){
        .next = channel->streams, .channel = channel, .id = id, .bell = bell, .credit = TV_WINDOW};
    channel->streams = stream;
    channel->stream_count++;
    __atomic_add_fetch(&channel->references, 1, __ATOMIC_RELAXED);
    return stream;
}

void tv_stream_ring(TvStream *stream)
{
    if (!stream->rung)
        eventfd_write(stream->bell, 1);
    stream->rung = true;
}

void tv_stream_detach(TvStream *stream, TvFlow state)
{
    if (stream->state != TV_FLOW_OK)
        return;
    TvStream **link = &stream->channel->streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    stream->channel->stream_count--;
    stream->state = state;
    tv_stream_ring(stream);
}

const TvMessage *tv_stream_request(const TvStream *stream)
{
    return stream->request;
}

const TvMessage *tv_stream_result(const TvStream *stream)
{
    return stream->result;
}

void tv_stream_close(TvStream *stream, TvMessage *result)
{
    TvChannel *channel = stream->channel;
    {
        TV_CHANNEL_LOCKED(channel);
        if (stream->state == TV_FLOW_OK)
            tv_channel_post(channel, stream->id,
                            result ? tv_message_steal(&result) : tv_message_new(TV_FRAME_CLOSE, 0));
        tv_stream_detach(stream, TV_FLOW_CLOSED);
    }
    tv_queue_clear(&stream->data);
    tv_queue_clear(&stream->controls);
    close(stream->bell);
    free(result);
    free(stream->request);
    free(stream->result);
    free(stream);
    tv_channel_unref(channel);
}

void tv_stream_clear(TvStream **stream)
{
    if (*stream)
        tv_stream_close(*stream, NULL);
    *stream = NULL;
}

struct pollfd tv_stream_watch(TvStream *stream)
{
    TV_CHANNEL_LOCKED(stream->channel);
    eventfd_t rings = 0;
    if (stream->rung)
        eventfd_read(stream->bell, &rings);
    stream->rung = false;
    return (struct pollfd){.fd = stream->bell, .events = POLLIN};
}

TvFlow tv_stream_state(TvStream *stream)
{
    TV_CHANNEL_LOCKED(stream->channel);
    return stream->state;
}

TvFlow tv_stream_take(TvStream *stream, TvMessage **data)
{
    TV_CHANNEL_LOCKED(stream->channel);
    *data = tv_queue_pop(&stream->data);
    if (!*data)
        return stream->state;

    stream->taken += tv_frame_cost(*data);
    if (stream->taken >= TV_WINDOW / 4 && stream->state == TV_FLOW_OK) {
        const uint32_t amount = (uint32_t)stream->taken;
        TvMessage *credit = tv_message_new(TV_FRAME_CREDIT, sizeof amount);
        memcpy(credit->bytes, &amount, sizeof amount);
        stream->taken = 0;
        tv_channel_post(stream->channel, stream->id, credit);
    }
    return TV_FLOW_OK;
}

TvMessage *tv_stream_take_control(TvStream *stream)
{
    TV_CHANNEL_LOCKED(stream->channel);
    return tv_queue_pop(&stream->controls);
}

bool tv_stream_has_room(TvStream *stream)
{
    TV_CHANNEL_LOCKED(stream->channel);
    return stream->credit >= TV_CHUNK_MAX + TV_FRAME_COST &&
           stream->channel->backlog.cost < TV_BACKLOG_FULL;
}

void tv_stream_send(TvStream *stream, TvMessage *message)
{
    TV_CHANNEL_LOCKED(stream->channel);
    if (stream->state != TV_FLOW_OK) {
        free(message);
        return;
    }
    if (message->head.type == TV_FRAME_DATA)
        stream->credit -= tv_frame_cost(message);
    tv_channel_post(stream->channel, stream->id, message);
}
