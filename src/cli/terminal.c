/* The user's terminal, while a guest's program has it. */
#include "cli/terminal.h"

#include <termios.h>
#include <unistd.h>

static struct termios usual;
static bool is_raw;

struct winsize tv_terminal_size(void)
{
    struct winsize size;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
            return size;
    return (struct winsize){.ws_row = 24, .ws_col = 80};
}

void tv_terminal_make_raw(void)
{
    if (tv_terminal_forbids_reading() || tcgetattr(STDIN_FILENO, &usual) < 0)
        return;
    struct termios raw = usual;
    cfmakeraw(&raw);
    is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

void tv_terminal_restore(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &usual);
    is_raw = false;
}

bool tv_terminal_forbids_reading(void)
{
    const pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}
