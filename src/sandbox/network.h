/* A sandbox's way out. Its agent knocks for each connection that a program tries; the daemon asks
 * the gate, connects, and has the sandbox's proxy carry it. docs/network.md tells the whole. */
#pragma once

#include "sandbox/sandbox.h"

/* Call it once the sandbox's access has changed. Ends the connections that are no longer allowed,
 * and returns their number. Needs no claim, and does not wake the sandbox. */
int64_t tv_network_review(TvSandbox *sandbox);
