/* Numbered streams over one descriptor. The leader opens them and the follower serves them. */
#pragma once

#include "wire/stream.h"

#define TV_STREAMS_MAX 256

typedef struct TvChannel TvChannel;

typedef enum {
    TV_END_NOT_YET,
    TV_END_CLOSED,  /* by this side */
    TV_END_HUNG_UP, /* by the peer */
    TV_END_GARBAGE, /* the peer broke the format */
    TV_END_SILENT,  /* the peer stopped answering, or reading */
} TvChannelEnd;

typedef struct {
    /* Makes this side the follower. It owns the stream, and must not wait. */
    void (*serve)(TvStream *stream, void *data);
    void *data;
    /* A leader gives up on a peer that has spoken once, and is then silent for about this long
     * while a stream is open. 0 waits for ever. */
    int patience_ms;
    /* Takes a message that belongs to no stream, and must not wait. Such a message is garbage if
     * this is false, or NULL. */
    bool (*hear)(const TvMessage *note, void *data);
} TvChannelRole;

/* Takes over the descriptor. NULL, with errno, when the process is out of descriptors. */
TvChannel *tv_channel_new(int fd, const TvChannelRole *role);

/* Each stream holds a reference too. */
void tv_channel_unref(TvChannel *channel);

/* Moves frames until the channel ends. Exactly one thread calls it. */
TvChannelEnd tv_channel_run(TvChannel *channel);

/* Breaks every stream, and makes tv_channel_run return. The first reason given stands. */
void tv_channel_end(TvChannel *channel, TvChannelEnd reason);

/* Takes an OPEN or HELLO message. NULL with E2BIG when that is too large, or with EMFILE when too
 * many streams are open. */
TvStream *tv_channel_open(TvChannel *channel, TvMessage *request);

/* Takes a NOTE message. */
void tv_channel_tell(TvChannel *channel, TvMessage *note);

/* Small messages between the two go in one write, so that the peer wakes once. */
void tv_channel_cork(TvChannel *channel);
void tv_channel_uncork(TvChannel *channel);

/* Empties the wire in both directions, and keeps it so until the release. Streams only wait.
 * After any answer but TV_FLOW_OK the channel is good for nothing but ending. */
TvFlow tv_channel_hold(TvChannel *channel, const TvWait *wait);
void tv_channel_release(TvChannel *channel);
