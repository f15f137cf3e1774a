/* Starts a file server in a jail that holds one folder. */
#include "fileserver/launch.h"

#include "base/text.h"
#include "fileserver/request.h"

#include <fcntl.h>
#include <sys/socket.h>

#define MEMORY_MB 512
#define COMPLAINT_MAX 400

/* bubblewrap binds by path, as the jail's user. */
static bool can_reach(const struct stat *owner, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    struct stat status;
    if (stat(parent, &status) < 0)
        return false;
    const mode_t if_not_theirs = status.st_gid == owner->st_gid ? S_IXGRP : S_IXOTH;
    return status.st_mode & (status.st_uid == owner->st_uid ? S_IXUSR : if_not_theirs) &&
           (g_str_equal(parent, "/") || can_reach(owner, parent));
}

/* Root has no power in a jail, so in someone else's folder its server works as that user. */
static bool choose_user(TvJailPlan *plan, const struct stat *folder, const char *path,
                        TvMountMode mode, GError **error)
{
    plan->as_owner = folder->st_uid == 0 || !can_reach(folder, path);
    plan->uid = folder->st_uid;
    plan->gid = folder->st_gid;
    const bool as_stranger = geteuid() == 0 && folder->st_uid != 0 && plan->as_owner;
    const mode_t needed = mode == TV_MOUNT_READ_ONLY ? S_IROTH | S_IXOTH : S_IRWXO;
    return !as_stranger || (folder->st_mode & needed) == needed ||
           tv_fail(error, TV_ERROR_DENIED,
                   "it is served as its owner, user %u, who may not enter the folders above it; "
                   "move it, or give it to root with chown -R",
                   folder->st_uid);
}

static TvJail *start_jail(TvJailPlan *plan, int folder, TvMountMode mode, GError **error)
{
    g_autofree char *link = tv_share_link(folder);
    g_autofree char *path = g_file_read_link(link, NULL);
    struct stat status;
    if (!path || fstat(folder, &status) < 0) {
        tv_set_errno(error, "cannot find the folder");
        return NULL;
    }
    if (!choose_user(plan, &status, path, mode, error) || !tv_jail_share_self(plan, error))
        return NULL;
    plan->memory_mb = MEMORY_MB;
    plan->cpus = 1;

    /* It keeps its path, so that a protected link leads where it does on the host. */
    g_autofree char *number = g_strdup_printf("%d", tv_jail_pass(plan, folder));
    tv_jail_options(plan, mode == TV_MOUNT_READ_ONLY ? "--ro-bind-fd" : "--bind-fd", number, path,
                    NULL);
    const char *const argv[] = {TV_JAIL_SELF, TV_FILE_SERVER_VERB, path, tv_mount_modes[mode],
                                NULL};
    return tv_jail_start(plan, argv, error);
}

TvFileServer *tv_file_server_start(int folder, TvMountMode mode, GError **error)
{
    int sockets[2] = {-1, -1};
    int pipes[2] = {-1, -1};
    const bool connected = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 &&
                           fcntl(sockets[0], F_SETFL, O_NONBLOCK) == 0 &&
                           pipe2(pipes, O_CLOEXEC | O_NONBLOCK) == 0;
    g_autoptr(TvFileServer) server = g_new(TvFileServer, 1);
    *server = (TvFileServer){.socket = sockets[0], .complaints = pipes[0]};
    g_autoptr(TvJailPlan) plan = tv_jail_plan_new();
    g_autofd int input = plan->input = sockets[1];
    g_autofd int errors = plan->errors = pipes[1];
    if (connected)
        server->jail = start_jail(plan, folder, mode, error);
    else
        tv_set_errno(error, "cannot connect to a file server");
    return server->jail ? g_steal_pointer(&server) : NULL;
}

char *tv_file_server_complaint(const TvFileServer *server)
{
    char text[COMPLAINT_MAX + 1] = {0};
    if (read(server->complaints, text, COMPLAINT_MAX) <= 0)
        return NULL;
    return tv_text_printable(g_strstrip(text), COMPLAINT_MAX);
}

void tv_file_server_end(TvFileServer *server)
{
    if (server->jail)
        tv_jail_end(server->jail);
    tv_close(&server->socket);
    tv_close(&server->complaints);
    g_free(server);
}
