/* How a process is started in a sandbox, and what its end means. */
#pragma once

#include "sandbox/errand.h"

typedef enum {
    TV_STATUS_TIMED_OUT = 124,
    TV_STATUS_NOT_EXECUTABLE = 126,
    TV_STATUS_NOT_FOUND = 127,
    TV_STATUS_SIGNAL = 128,
} TvStatus;

/* Each member may be NULL. */
typedef struct {
    const char *const *argv;
    const char *script; /* for the image's shell, in place of argv */
    const json_t *env;  /* null as a value unsets */
    const char *cwd;
    const char *user;
} TvCommand;

/* A request for `service` with the fields arg, env, cwd and user: the image's settings, then the
 * sandbox's, then the command's. */
TvMessage *tv_command_request(const TvSandbox *sandbox, const char *service,
                              const TvCommand *command);

/* The absolute form of a guest's path, which starts where commands do, or for ~/ at home. */
char *tv_command_path(const TvSandbox *sandbox, const char *path);

/* Has the guest stop the command after `timeout_ms`, unless that is 0, and returns how to wait for
 * it: with no limit but a deadline some time after that. */
TvWait tv_command_limit(TvMessage **request, const TvRequester *by, int64_t timeout_ms);

/* Reads the agent's fields on a process that has ended, or could not start, as {exit_code, signal,
 * timed_out, limit?}. exit_code is the status as a shell has it. NULL if they say neither. */
json_t *tv_command_outcome(const TvMessage *fields);

/* As tv_errand_check, for a command's end. One that could not start has an outcome too, with the
 * reason in its member `complaint`. */
json_t *tv_command_conclude(const TvErrand *errand, TvFlow flow, GError **error);

/* Says how it ended, in sentences. */
void tv_command_narrate(const json_t *outcome, GString *text);

/* What it means that the sandbox met the outcome's limit; NULL if it met none. */
const char *tv_command_limit_advice(const json_t *outcome);

/* The number of "TERM", "SIGTERM" or "15"; 0 for none. */
int tv_signal_number(const char *name);
