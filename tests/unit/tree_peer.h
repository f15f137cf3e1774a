/* Two ends of a real channel, for tests of copying. */
#pragma once

#include "shell.h"

#include <sys/socket.h>

#include "wire/channel.h"
#include "wire/tree.h"

/* The far end. It runs on a thread of its own, so it must not assert. */
typedef void PeerPart(TvTreeCopy *copy, const void *data);

typedef struct {
    TvTreeCopy near;
    TvChannel *channels[2];
    GThread *threads[3];
    GAsyncQueue *opened;
    PeerPart *part;
    const void *data;
} Peer;

static const TvWait PEER_WAIT = {.patience_ms = 60000, .cancel_fd = -1};

static inline void *peer_run_channel(void *channel)
{
    tv_channel_run(channel);
    return NULL;
}

static inline void peer_accept(TvStream *stream, void *peer)
{
    g_async_queue_push(((Peer *)peer)->opened, stream);
}

static inline void *peer_play(void *data)
{
    const Peer *peer = data;
    TV_AUTO_STREAM stream = g_async_queue_pop(peer->opened);
    peer->part(&(TvTreeCopy){.stream = stream, .wait = &PEER_WAIT}, peer->data);
    return NULL;
}

static inline Peer *peer_start(PeerPart *part, const void *data)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    Peer *peer = g_new(Peer, 1);
    *peer = (Peer){.opened = g_async_queue_new(), .part = part, .data = data};
    peer->channels[0] = tv_channel_new(ends[0], &(TvChannelRole){0});
    peer->channels[1] = tv_channel_new(ends[1], &(TvChannelRole){peer_accept, peer});
    for (int i = 0; i < 2; i++)
        peer->threads[i] = g_thread_new("channel", peer_run_channel, peer->channels[i]);
    peer->threads[2] = g_thread_new("peer", peer_play, peer);
    peer->near.stream = tv_channel_open(peer->channels[0], tv_message_new(TV_FRAME_OPEN, 0));
    peer->near.wait = &PEER_WAIT;
    return peer;
}

static inline void peer_end(Peer *peer)
{
    tv_stream_clear(&peer->near.stream);
    g_thread_join(peer->threads[2]);
    for (int i = 0; i < 2; i++) {
        tv_channel_end(peer->channels[i], TV_END_CLOSED);
        g_thread_join(peer->threads[i]);
        tv_channel_unref(peer->channels[i]);
    }
    g_async_queue_unref(peer->opened);
    g_free(peer);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Peer, peer_end)

/* Sends what a sender of any kind might: messages that are split at ";", with fields split at ",".
 * "." ends a folder, and ">TEXT" is a file's bytes with their end. */
static inline void peer_recite(TvTreeCopy *copy, const void *script)
{
    g_auto(GStrv) messages = g_strsplit(script, ";", -1);
    for (char **text = messages; *text; text++) {
        if (**text == '>') {
            tv_stream_put_all(copy->stream, copy->wait, TV_LANE_BYTES, *text + 1,
                              strlen(*text + 1));
            continue;
        }
        TvMessage *entry = tv_message_data(TV_LANE_ENTRY, NULL, 0);
        g_auto(GStrv) fields = g_strsplit(g_str_equal(*text, ".") ? "" : *text, ",", -1);
        for (char **field = fields; *field; field++) {
            char *value = *field;
            const char *key = strsep(&value, "=");
            tv_message_add(&entry, key, value);
        }
        tv_tree_put(copy, entry);
    }
}
