/* The egress proxy's process. */
#pragma once

#include "base/error.h"

/* Serves the connections that arrive on `control` until that ends. It confines the whole process,
 * and leaves threads running, so the caller can only exit afterwards. */
bool tv_proxy_run(int control, GError **error);
