/* One stream of a channel. One thread uses it at a time. */
#pragma once

#include "wire/message.h"

#include <poll.h>

typedef struct TvStream TvStream;

typedef enum {
    TV_FLOW_OK,
    TV_FLOW_CLOSED, /* by the peer, with a result */
    TV_FLOW_BROKEN, /* with its channel */
    TV_FLOW_TIMED_OUT,
    TV_FLOW_CANCELLED,
} TvFlow;

typedef struct {
    int64_t deadline_ms; /* by tv_clock_ms; 0 for none */
    int64_t patience_ms; /* for each single wait; 0 for no limit */
    int cancel_fd;       /* cancels by hanging up; -1 for none */
} TvWait;

#define TV_WAIT_FOREVER (&(const TvWait){.cancel_fd = -1})

int64_t tv_clock_ms(void);

/* TV_FLOW_OK unless the deadline has passed or the wait is cancelled. For a loop that a fast peer
 * could keep from ever waiting. */
TvFlow tv_wait_check(const TvWait *wait);

/* Polls until one of `count` descriptors is ready. `fds` has room for one more. */
TvFlow tv_wait_poll(const TvWait *wait, struct pollfd *fds, size_t count);

/* What the follower was asked. */
const TvMessage *tv_stream_request(const TvStream *stream);

/* What the peer closed with. Valid once a call has answered TV_FLOW_CLOSED. */
const TvMessage *tv_stream_result(const TvStream *stream);

/* Tells the peer, with `result` (a CLOSE message, or NULL), and frees both. The leader's close
 * cancels the work. */
void tv_stream_close(TvStream *stream, TvMessage *result);

void tv_stream_clear(TvStream **stream);
#define TV_AUTO_STREAM __attribute__((cleanup(tv_stream_clear))) TvStream *

/* Calls that wait. Those that send take over the message. */

/* The next data. TV_FLOW_CLOSED comes after the last of it. */
TvFlow tv_stream_receive(TvStream *stream, const TvWait *wait, TvMessage **data);
TvFlow tv_stream_put(TvStream *stream, const TvWait *wait, TvMessage *data);

/* Sends any number of bytes, and then ends the lane. */
TvFlow tv_stream_put_all(TvStream *stream, const TvWait *wait, TvLane lane, const void *bytes,
                         size_t size);

/* Drops data until the stream ends. */
TvFlow tv_stream_await(TvStream *stream, const TvWait *wait);

/* Calls that never wait, for a loop around poll(): watch first, then look, then poll. */

struct pollfd tv_stream_watch(TvStream *stream);

/* Whether the peer is still there, whatever data remains to be taken. */
TvFlow tv_stream_state(TvStream *stream);

/* As tv_stream_receive, but TV_FLOW_OK may come with no data. */
TvFlow tv_stream_take(TvStream *stream, TvMessage **data);

/* Controls overtake data. NULL when there is none. */
TvMessage *tv_stream_take_control(TvStream *stream);

bool tv_stream_has_room(TvStream *stream);

/* Sends a control, or one piece of data for which there was room. */
void tv_stream_send(TvStream *stream, TvMessage *message);
