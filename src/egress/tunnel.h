/* Carries a connection that is not HTTP, or is no longer. */
#pragma once

#include "egress/session.h"
#include "egress/websocket.h"

/* Until both directions have ended. What the server sends goes through `filter`, if there is one.
 */
void tv_tunnel(TvSession *session, TvFrameFilter *filter);
