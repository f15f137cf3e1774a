/* The Unix socket of a state folder's daemon. */
#include "daemon/socket.h"

#include "base/file.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#define FOLDER "run"
#define NAME "socket"

/* Through a descriptor, since a socket's own path holds only 107 bytes. */
static struct sockaddr_un address_in(int folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" NAME, folder);
    return address;
}

static bool is_own_user(int fd, pid_t *pid)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    if (pid)
        *pid = peer.pid;
    return peer.uid == geteuid();
}

int tv_socket_connect(const char *state, pid_t *pid, GError **error)
{
    g_autofree char *path = g_build_filename(state, FOLDER, NULL);
    g_autofd int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autofd int fd = folder < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct sockaddr_un address = address_in(folder);
    const bool connected =
        fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) == 0;
    if (connected && is_own_user(fd, pid))
        return g_steal_fd(&fd);
    if (connected || errno == EACCES)
        tv_set_error(error, TV_ERROR_DENIED,
                     "%s is another user's; set TOOLVM_HOME to a folder of your own", state);
    else if (errno == ENOENT || errno == ECONNREFUSED)
        tv_set_error(error, TV_ERROR_ENDED, "no daemon is running");
    else
        tv_set_errno(error, "cannot reach the daemon in %s", state);
    return -1;
}

int tv_socket_listen(const char *state, GError **error)
{
    g_autofree char *path = g_build_filename(state, FOLDER, NULL);
    g_autofd int folder = tv_folder_make(path, error) ? tv_file_open(path, O_DIRECTORY, error) : -1;
    if (folder < 0)
        return -1;
    unlinkat(folder, NAME, 0);
    g_autofd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const struct sockaddr_un address = address_in(folder);
    if (fd >= 0 && fchmod(folder, 0700) == 0 &&
        bind(fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
        listen(fd, SOMAXCONN) == 0)
        return g_steal_fd(&fd);
    tv_set_errno(error, "cannot listen in %s", path);
    return -1;
}

int tv_socket_accept(int listener)
{
    g_autofd int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return fd >= 0 && is_own_user(fd, NULL) ? g_steal_fd(&fd) : -1;
}

ino_t tv_socket_identity(const char *state)
{
    g_autofree char *path = g_build_filename(state, FOLDER, NAME, NULL);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

void tv_socket_remove(const char *state)
{
    g_autofree char *path = g_build_filename(state, FOLDER, NAME, NULL);
    unlink(path);
}
