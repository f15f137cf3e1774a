/* Asks the host about a connection that a program tries, and acts on the answer. */
#pragma once

#include "guest/handshake.h"
#include "wire/channel.h"

void tv_knock(TvChannel *channel, const TvAttempt *attempt, const char *host);

/* Takes the host's refusal. */
bool tv_knock_hear(const TvMessage *note, void *data);

/* For a new host, which has heard none of them. A program that still waits repeats its SYN. */
void tv_knocks_forget(void);
