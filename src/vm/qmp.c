/* QEMU's monitor. */
#include "vm/qmp.h"

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "wire/stream.h"

#include <sys/socket.h>

#define PATIENCE_MS 60000
#define REPLY_MAX 8192

static TvWait from_now(void)
{
    return (TvWait){.deadline_ms = tv_clock_ms() + PATIENCE_MS, .cancel_fd = -1};
}

static bool await_bytes(int socket, const TvWait *wait, GError **error)
{
    struct pollfd fds[2] = {{socket, POLLIN}};
    return tv_wait_poll(wait, fds, 1) == TV_FLOW_OK ||
           tv_fail(error, TV_ERROR_TIMED_OUT, "QEMU does not answer");
}

static json_t *read_reply(int socket, const TvWait *wait, GError **error)
{
    char line[REPLY_MAX];
    for (size_t size = 0; await_bytes(socket, wait, error);) {
        /* Looking first leaves the next line in the socket. */
        ssize_t count = recv(socket, line + size, sizeof line - size, MSG_PEEK | MSG_DONTWAIT);
        const char *end = count > 0 ? memchr(line + size, '\n', (size_t)count) : NULL;
        if (count > 0)
            count =
                read(socket, line + size, end ? (size_t)(end - line) + 1 - size : (size_t)count);
        if (count <= 0) {
            tv_set_error(error, TV_ERROR_ENDED, "QEMU's monitor has closed");
            return NULL;
        }
        size += (size_t)count;
        if (end)
            return tv_json_parse(line, size, error);
    }
    return NULL;
}

bool tv_qmp_run(int socket, const char *command, const char *arguments, GError **error)
{
    g_autofree char *request =
        g_strdup_printf("{\"execute\": \"%s\", \"arguments\": %s}\n", command, arguments);
    if (send(socket, request, strlen(request), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return tv_fail(error, TV_ERROR_ENDED, "QEMU's monitor has closed");

    for (const TvWait wait = from_now();;) {
        g_autoptr(json_t) reply = read_reply(socket, &wait, error);
        if (!reply || json_object_get(reply, "return"))
            return reply != NULL;
        const char *refusal = tv_json_text(json_object_get(reply, "error"), "desc");
        if (refusal) {
            g_autofree char *quoted = tv_text_printable(refusal, 200);
            return tv_fail(error, TV_ERROR_HOST, "QEMU refused %s: %s", command, quoted);
        }
    }
}

bool tv_qmp_await_event(int socket, const char *name, GError **error)
{
    for (const TvWait wait = from_now();;) {
        g_autoptr(json_t) reply = read_reply(socket, &wait, error);
        if (!reply || g_strcmp0(tv_json_text(reply, "event"), name) == 0)
            return reply != NULL;
    }
}

static pid_t next_sender(int socket)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct ucred sender = {.pid = -1};
    if (recvmsg(socket, &message, MSG_PEEK) > 0 && CMSG_FIRSTHDR(&message))
        memcpy(&sender, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof sender);
    return sender.pid;
}

pid_t tv_qmp_open(int socket, GError **error)
{
    const TvWait wait = from_now();
    if (!await_bytes(socket, &wait, error))
        return -1;
    const pid_t pid = next_sender(socket);
    return tv_qmp_run(socket, "qmp_capabilities", "{}", error) ? pid : -1;
}
