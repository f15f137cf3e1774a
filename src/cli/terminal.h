/* The user's terminal, while a guest's program has it. */
#pragma once

#include <stdbool.h>
#include <sys/ioctl.h>

/* 24 by 80 when there is none. */
struct winsize tv_terminal_size(void);

/* Passes each key on as it is typed, Ctrl-C too. Does nothing unless stdin is a terminal. */
void tv_terminal_make_raw(void);
void tv_terminal_restore(void);

/* A job in the background would be stopped for reading its terminal. */
bool tv_terminal_forbids_reading(void);
