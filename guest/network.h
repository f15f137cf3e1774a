/* The guest's network, which has no card: names get made-up addresses, and the host is asked about
 * each connection. */
#pragma once

#include "wire/channel.h"

/* False with errno set. */
bool tv_network_start(TvChannel *channel);
