/* Failure and cleanup for code that a guest runs too, where there is no GLib. */
#pragma once

#include "wire/stream.h"

typedef struct {
    int number;  /* an errno value, or 0 */
    TvFlow flow; /* other than TV_FLOW_OK when the stream was at fault, and there is no text */
    char text[1024];
} TvFault;

/* Sets the text, followed by that of `number` unless it is 0. */
void tv_fault_set(TvFault *fault, int number, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define tv_fault(...) (tv_fault_set(__VA_ARGS__), false)

/* True for TV_FLOW_OK; anything else becomes the fault. */
bool tv_flowing(TvFlow flow, TvFault *fault);

/* Closes the descriptor unless it is -1, which it then becomes. Keeps errno. */
void tv_fd_clear(int *fd);
#define TV_AUTO_FD __attribute__((cleanup(tv_fd_clear))) int

/* Writes all of it, or is false with errno set. */
bool tv_fd_write(int fd, const void *bytes, size_t size);
