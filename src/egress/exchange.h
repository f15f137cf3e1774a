/* One request and its response. */
#pragma once

#include "egress/session.h"

/* True if another may follow. Otherwise the guest has had all that it will get. */
bool tv_exchange(TvSession *session);
