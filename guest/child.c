/* A started process: its signals, its input and its end. */
#include "guest/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

void tv_child_control(const TvChild *child, const TvMessage *control)
{
    const int number = (int)tv_message_number(control, "signal", 0);
    if (number == SIGKILL)
        tv_cgroup_kill(&child->group);
    else if (number > 0 && child->exit_fd >= 0)
        kill(-child->pid, number);

    const struct winsize size = {(unsigned short)tv_message_number(control, "rows", 0),
                                 (unsigned short)tv_message_number(control, "columns", 0)};
    if (child->on_terminal && size.ws_row > 0)
        ioctl(child->ends[STDOUT_FILENO], TIOCSWINSZ, &size);
}

void tv_child_end_input(TvChild *child)
{
    tv_fd_clear(&child->ends[STDIN_FILENO]);
}

void tv_child_wait(TvChild *child)
{
    if (child->exit_fd >= 0)
        waitpid(child->pid, &child->status, 0);
    tv_fd_clear(&child->exit_fd);
}

void tv_child_describe_status(const TvChild *child, TvMessage **result)
{
    if (WIFSIGNALED(child->status))
        tv_message_add_number(result, "signal", WTERMSIG(child->status));
    else
        tv_message_add_number(result, "exit_code", WEXITSTATUS(child->status));
}

void tv_child_describe(const TvChild *child, TvMessage **result)
{
    tv_child_describe_status(child, result);
    tv_message_add(result, "limit", tv_cgroup_limit_met(&child->group));
}

void tv_child_abandon(TvChild *child)
{
    tv_fd_clear(&child->ends[STDIN_FILENO]);
    int *outputs = &child->ends[STDOUT_FILENO];
    while (outputs[0] >= 0 || outputs[1] >= 0) {
        struct pollfd fds[] = {{outputs[0], POLLIN}, {outputs[1], POLLIN}};
        poll(fds, 2, -1);
        for (int i = 0; i < 2; i++) {
            char discarded[16384];
            const ssize_t count =
                fds[i].revents ? read(outputs[i], discarded, sizeof discarded) : 1;
            if (count == 0 || (count < 0 && errno != EAGAIN))
                tv_fd_clear(&outputs[i]);
        }
    }
    tv_cgroup_release(&child->group);
}
