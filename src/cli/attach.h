/* Stands in for a guest's command: its input, output, signals and exit status are this process's.
 */
#pragma once

#include "daemon/client.h"

typedef struct {
    bool terminal;
    bool no_input;
} TvAttachment;

/* Returns the status to exit with. */
int tv_cli_attach(TvClient *client, const TvAttachment *how);
