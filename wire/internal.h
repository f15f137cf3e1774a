/* The state that a channel and its streams share. One lock guards all of it. */
#pragma once

#include "wire/channel.h"

#include <pthread.h>

/* How much a stream may have sent that the peer has yet to take. Each frame counts for a little
 * more than its bytes, so that empty ones are bounded too. */
#define TV_WINDOW ((size_t)512 * 1024)
#define TV_FRAME_COST ((size_t)256)

/* With this much unwritten, data waits, and what else is sent does not queue far behind it. */
#define TV_BACKLOG_FULL ((size_t)256 * 1024)

typedef struct {
    TvMessage *first;
    TvMessage *last;
    size_t cost;
} TvQueue;

struct TvStream {
    TvStream *next;
    TvChannel *channel;
    uint32_t id;
    TvFlow state;
    int bell; /* an eventfd, readable while `rung` */
    bool rung;
    TvMessage *request;
    TvMessage *result;
    TvQueue data;
    TvQueue controls;
    size_t credit; /* what this side may still send */
    size_t taken;  /* what this side has taken and not yet credited */
};

struct TvChannel {
    pthread_mutex_t lock;
    int references;
    int fd;
    int bell; /* wakes tv_channel_run */
    TvChannelRole role;
    TvChannelEnd end;
    TvStream *streams; /* those that are open on both sides */
    unsigned stream_count;
    uint32_t last_id;
    TvQueue backlog;
    size_t written; /* of the backlog's first frame */
    bool held;
    bool corked;
};

static inline size_t tv_frame_cost(const TvMessage *message)
{
    return message->head.size + TV_FRAME_COST;
}

static inline void tv_channel_unlock(TvChannel *const *channel)
{
    pthread_mutex_unlock(&(*channel)->lock);
}

#define TV_CHANNEL_LOCKED(channel)                                                                 \
    __attribute__((cleanup(tv_channel_unlock), unused)) TvChannel *const locked_ = (channel);      \
    pthread_mutex_lock(&(channel)->lock)

void tv_queue_push(TvQueue *queue, TvMessage *message);
TvMessage *tv_queue_pop(TvQueue *queue);
void tv_queue_clear(TvQueue *queue);

/* All of these need the lock. */
void tv_channel_post(TvChannel *channel, uint32_t stream, TvMessage *message);
void tv_channel_flush(TvChannel *channel);
void tv_channel_fail(TvChannel *channel, TvChannelEnd reason);
TvStream *tv_stream_new(TvChannel *channel, uint32_t id);
void tv_stream_ring(TvStream *stream);
void tv_stream_detach(TvStream *stream, TvFlow state);
