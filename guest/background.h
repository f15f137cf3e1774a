/* The table of background processes, which belong to no stream. One lock guards all of it. */
#pragma once

#include "guest/child.h"
#include "guest/ring.h"

#define TV_BACKGROUND_MAX 32

typedef struct {
    int64_t id;
    char command[256];
    TvChild child;
    bool ended, timed_out;
    const char *limit; /* that the sandbox met while it ran */
    bool collecting;   /* its thread still uses it */
    int64_t mark;      /* where a read with no offset starts */
    TvRing output;
} TvBackground;

void tv_background_lock(void);
void tv_background_unlock(void);

/* The rest need the lock. */

/* The one that the request's `process` names; NULL with a fault. */
TvBackground *tv_background_of(TvJob *job);

/* Adds to a message its id, command and state. */
void tv_background_describe(const TvBackground *process, TvMessage **message);

/* Gives up the lock until the process prints or ends. False if the wait or the stream ends first.
 * The process may have left the table meanwhile. */
bool tv_background_await(TvJob *job, int64_t id, const TvWait *wait);
