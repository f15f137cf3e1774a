/* Starts a file server in a jail that holds one folder. */
#pragma once

#include "config/mount.h"
#include "vm/jail.h"

/* The verb of this program that is the server. */
#define TV_FILE_SERVER_VERB "file-server"

typedef struct {
    TvJail *jail;
    int socket;     /* speaks 9P2000.L, and does not block */
    int complaints; /* its stderr */
} TvFileServer;

/* `folder` is a descriptor, which stays the caller's. */
TvFileServer *tv_file_server_start(int folder, TvMountMode mode, GError **error);

/* What it has printed, safe to show; NULL for nothing. */
char *tv_file_server_complaint(const TvFileServer *server);

/* Returns once its processes are gone. */
void tv_file_server_end(TvFileServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvFileServer, tv_file_server_end)
