/* The verbs of the command line, and what they share. */
#pragma once

#include "base/error.h"
#include "base/progress.h"

typedef enum {
    TV_EXIT_FAULT_FOUND = 1, /* a check ran, and did not pass */
    TV_EXIT_TIMED_OUT = 124,
    TV_EXIT_FAILED = 125, /* toolvm failed or refused */
    TV_EXIT_NOT_EXECUTABLE = 126,
    TV_EXIT_NOT_FOUND = 127,
    TV_EXIT_SIGNAL = 128,
} TvExit;

/* One of `flag`, `text` and `list` receives what was given. Text points into argv. */
typedef struct {
    const char *name;
    char letter;
    const char *value; /* what --help calls it; NULL for a flag */
    const char *help;
    bool *flag;
    const char **text;
    GPtrArray *list;
} TvOption;

#define TV_OPERANDS_ANY G_MAXINT

typedef struct {
    const char *synopsis;    /* "exec [FLAGS] SANDBOX -- ARGV..." */
    const char *description; /* whole sentences, wrapped by hand */
    const TvOption *options; /* ends with an empty one; may be NULL */
    const TvOption *more_options;
    int min_operands;
    int max_operands;
    int command_at; /* the operand, from 1, that starts a command with flags of its own; else 0 */
} TvUsage;

/* argv[0] is the verb. Returns the operands, or NULL with the status to exit with, once --help or
 * a mistake has been printed. */
GStrv tv_cli_parse(const TvUsage *usage, int argc, char **argv, int *status);

/* Prints "toolvm: MESSAGE" to stderr, safe for a terminal. */
void tv_cli_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Says the error's message, and returns TV_EXIT_FAILED. */
int tv_cli_fail(const GError *error);

/* Prints one line of JSON to stdout. */
void tv_cli_print_json(const json_t *value);

/* Says each message. */
extern const TvProgress tv_cli_progress;

/* Each takes the arguments from its own name on, and returns the exit status. */
int tv_cli_apply(int argc, char **argv);
int tv_cli_audit(int argc, char **argv);
int tv_cli_cp(int argc, char **argv);
int tv_cli_create(int argc, char **argv);
int tv_cli_daemon(int argc, char **argv);
int tv_cli_diff(int argc, char **argv);
int tv_cli_doctor(int argc, char **argv);
int tv_cli_exec(int argc, char **argv);
int tv_cli_file_server(int argc, char **argv);
int tv_cli_flatten(int argc, char **argv);
int tv_cli_image(int argc, char **argv);
int tv_cli_ls(int argc, char **argv);
int tv_cli_mcp(int argc, char **argv);
int tv_cli_port(int argc, char **argv);
int tv_cli_process(int argc, char **argv);
int tv_cli_rm(int argc, char **argv);
int tv_cli_run(int argc, char **argv);
int tv_cli_setup(int argc, char **argv);
int tv_cli_stop(int argc, char **argv);
int tv_cli_volume(int argc, char **argv);
