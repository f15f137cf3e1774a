/* A process that the agent starts, in a cgroup of its own, on pipes or on a terminal. */
#pragma once

#include "guest/agent.h"
#include "guest/cgroup.h"

#include <sys/types.h>

typedef struct {
    pid_t pid;
    int exit_fd; /* readable once it has exited; -1 once it has been waited for */
    int status;  /* as waitpid gave it */
    bool on_terminal;
    int ends[3]; /* the agent's ends of its stdin, stdout and stderr; none blocks */
    TvCgroup group;
} TvChild;

/* Starts what the request describes. When the program itself cannot be run, the result says
 * so in `not_started`. */
bool tv_child_start(TvJob *job, TvChild *child);

/* Obeys a control: a signal for the process group, or the terminal's new size. */
void tv_child_control(const TvChild *child, const TvMessage *control);

void tv_child_end_input(TvChild *child);

/* Blocks until it has exited. The thread that started it must call this, and must live so long. */
void tv_child_wait(TvChild *child);

/* Adds to a result how it ended. */
void tv_child_describe(const TvChild *child, TvMessage **result);

/* Discards what its descendants still print, so that they do not die of a broken pipe, and then
 * frees everything. That may take as long as they live. */
void tv_child_abandon(TvChild *child);
