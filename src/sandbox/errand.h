/* One request to a sandbox's agent. It wakes the sandbox, and keeps it from pausing by itself. */
#pragma once

#include "sandbox/sandbox.h"
#include "vm/vm.h"

/* For a step that takes a healthy guest no time. */
#define TV_ERRAND_PATIENCE_MS 60000

typedef struct {
    TvSandbox *sandbox;
    TvVm *vm;
    TvStream *stream;
    TvWait wait; /* the requester's cancellation, and TV_ERRAND_PATIENCE_MS; change it at will */
    const TvProgress *warnings;
    int64_t notices_mark;
} TvErrand;

/* `errand` starts zeroed: g_auto(TvErrand) errand = {0}. Takes over the request. */
bool tv_errand_begin(TvErrand *errand, TvSandbox *sandbox, const TvRequester *by,
                     TvMessage *request, GError **error);

/* True when `flow` is the agent's close, with success; tv_stream_result then has its fields. Else
 * the error says what happened, to the sandbox if need be. */
bool tv_errand_check(const TvErrand *errand, TvFlow flow, GError **error);

/* Drops data until the end, and checks. */
bool tv_errand_finish(const TvErrand *errand, GError **error);

/* Cancels what is still under way, and warns the requester of what the network has blocked. */
void tv_errand_clear(TvErrand *errand);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TvErrand, tv_errand_clear)
