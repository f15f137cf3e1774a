/* A sandbox's way out. Its agent knocks for each connection that a program tries; the daemon asks
 * the gate, connects, and has the sandbox's proxy carry it. docs/network.md tells the whole. */
#pragma once

#include "sandbox/sandbox.h"

/* One connection or request, on its way through the gate. */
typedef struct TvPassage {
    TvSandbox *sandbox;
    const TvRequester *by; /* the sandbox's owner, with no config */
    bool is_request;
    /* For the audit log, and so with no secret. It has `target`; both steps add to it. */
    json_t *facts;
    bool (*decide)(const struct TvPassage *passage, const TvConfig *today, GError **error);
    bool (*carry_out)(const struct TvPassage *passage, GError **error);
    void *data;
} TvPassage;

/* Takes it through its two steps. */
typedef bool TvWarden(const TvPassage *passage, GError **error);

/* Call it once, before any sandbox runs. */
void tv_network_appoint(TvSandboxes *all, TvWarden *warden);

/* Call it once the sandbox's access has changed. Ends the connections that are no longer allowed,
 * and returns their number. Needs no claim, and does not wake the sandbox. */
int64_t tv_network_review(TvSandbox *sandbox);
