/* Serves one folder to one guest in 9P2000.L. The guest may send anything, so this runs in a jail.
 */
#pragma once

#include "config/mount.h"

/* The largest message, either way. */
#define TV_NINEP_MESSAGE_MAX (1U << 18)

/* Answers requests, one at a time, until the connection ends. `folder` has no link in its path. */
bool tv_file_server_run(int connection, const char *folder, TvMountMode mode, GError **error);
