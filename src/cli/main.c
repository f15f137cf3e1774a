/* Picks the verb. */
#include "base/text.h"
#include "cli/cli.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

typedef struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* NULL for a verb that only toolvm itself calls */
} Verb;

static const Verb VERBS[] = {
    {"setup", tv_cli_setup, "make the default image"},
    {"flatten", tv_cli_flatten, NULL},
    /* VERBS */
    {0},
};

static void print_help(FILE *out)
{
    fputs("Usage: toolvm COMMAND [FLAGS]\n\n"
          "Runs an agent's code in microVMs.\n\nCommands:\n",
          out);
    for (const Verb *verb = VERBS; verb->name; verb++)
        if (verb->summary)
            fprintf(out, "  %-10s %s\n", verb->name, verb->summary);
    fputs("\n`toolvm COMMAND --help` describes a command, and `toolvm --version` this copy.\n",
          out);
}

static int run_verb(int argc, char **argv)
{
    const char *names[G_N_ELEMENTS(VERBS)] = {0};
    size_t listed = 0;
    for (const Verb *verb = VERBS; verb->name; verb++) {
        if (g_str_equal(verb->name, argv[0]))
            return verb->run(argc, argv);
        if (verb->summary)
            names[listed++] = verb->name;
    }
    tv_cli_say("unknown command %s; the nearest is %s, and `toolvm --help` lists them all", argv[0],
               tv_text_nearest(argv[0], names));
    return TV_EXIT_FAILED;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return TV_EXIT_FAILED;
    }
    if (g_strv_contains((const char *[]){"--version", "version", NULL}, argv[1])) {
        puts("toolvm " TV_VERSION);
        return 0;
    }
    if (!g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1]))
        return run_verb(argc - 1, argv + 1);
    if (argc > 2)
        return run_verb(2, (char *[]){argv[2], (char[]){"--help"}, NULL});
    print_help(stdout);
    return 0;
}

int main(int argc, char **argv)
{
    /* With a standard descriptor closed, a socket would take its number and receive our output. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return TV_EXIT_FAILED;
    signal(SIGPIPE, SIG_IGN);

    const int status = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    if (errno == EPIPE)
        return TV_EXIT_SIGNAL + SIGPIPE;
    tv_cli_say("cannot write the output: %s", g_strerror(errno));
    return TV_EXIT_FAILED;
}
