/* What the proxy gives up beyond what its jail takes. */
#pragma once

#include "base/error.h"

/* For the calling thread, and those that it starts. */
bool tv_proxy_confine(GError **error);
