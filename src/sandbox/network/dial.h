/* Resolves and connects, from the host. A `cancel_fd` cancels by hanging up. */
#pragma once

#include "base/error.h"
#include "config/address.h"

/* An array of TvAddress that is not empty, best first. `hosts`, which may be NULL, maps names to
 * addresses and comes before the host's resolver. */
GArray *tv_dial_resolve(const char *host, const json_t *hosts, int cancel_fd, GError **error);

/* Tries them in order, without waiting long for any one. Returns the first socket that connects,
 * and its address in *reached. */
int tv_dial_connect(const GArray *addresses, uint16_t port, int cancel_fd, TvAddress *reached,
                    GError **error);
