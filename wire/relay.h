/* Joins a connected socket to a stream. */
#pragma once

#include "wire/stream.h"

/* Carries bytes both ways, and each direction's end, until both have ended or the stream has.
 * Otherwise the socket is set to reset when it is closed, so that its peer sees the failure. */
void tv_relay(TvStream *stream, int socket, const TvWait *wait);

/* Learns of bytes before they pass, either way. False fails the relay. */
typedef struct {
    bool (*admit)(size_t size, void *data);
    void *data;
} TvMeter;

/* The same, and returns whether it ended without a failure. */
bool tv_relay_metered(TvStream *stream, int socket, const TvWait *wait, const TvMeter *meter);
