/* Leads what programs send to the outside back into the guest, where the agent sees it. */
#pragma once

#include <stdbool.h>

/* Both are in 198.18.0.0/15, which is set aside for tests and never routed. */
#define TV_OWN_ADDRESS 0xc6120001U     /* 198.18.0.1 */
#define TV_MADE_UP_NETWORK 0xc6130000U /* 198.19.0.0/16 */

#define TV_DNS_PORT 53

/* False with errno set. */
bool tv_routes_add(void);
