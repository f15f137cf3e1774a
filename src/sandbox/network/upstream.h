/* Whether a connection must go through the host's own HTTP proxy. Nothing here touches the network.
 */
#pragma once

#include "config/network.h"
#include "config/target.h"

typedef struct {
    char *host; /* NULL for a direct connection */
    uint16_t port;
    char *login;   /* "user:password", or NULL */
    bool forwards; /* it gets whole URLs, and no CONNECT */
} TvUpstream;

/* The config comes before the caller's variables. A tunnel's scheme is TV_SCHEME_TCP. */
bool tv_upstream_choose(const TvNetworkConfig *config, const json_t *environment,
                        const TvTarget *target, TvUpstream *upstream, GError **error);

void tv_upstream_clear(TvUpstream *upstream);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TvUpstream, tv_upstream_clear)
