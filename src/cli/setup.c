/* toolvm setup */
#include "image/setup.h"
#include "base/places.h"
#include "cli/cli.h"

#include <signal.h>

static volatile sig_atomic_t interruption;

static void die_of(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

/* A cancelled set-up takes a moment to remove its files. A second signal does not wait for that. */
static void interrupt(int number)
{
    interruption = number;
    if (!tv_setup_cancel()) // NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe
        die_of(number);
}

static const int INTERRUPTS[] = {SIGHUP, SIGINT, SIGTERM};

static void handle_unless_ignored(void (*handler)(int))
{
    for (size_t i = 0; i < G_N_ELEMENTS(INTERRUPTS); i++)
        if (signal(INTERRUPTS[i], handler) == SIG_IGN)
            signal(INTERRUPTS[i], SIG_IGN);
}

bool tv_cli_make_image(GError **error)
{
    handle_unless_ignored(interrupt);
    g_autofree char *cache = tv_place_cache();
    const bool made = tv_setup_run(cache, &tv_cli_progress, error);
    handle_unless_ignored(SIG_DFL);
    if (interruption)
        die_of(interruption);
    if (made)
        tv_cli_say("The default image and the kernel are ready in %s", cache);
    return made;
}

int tv_cli_setup(int argc, char **argv)
{
    static const TvUsage USAGE = {
        .synopsis = "setup",
        .description = "Makes the default image and the guest's kernel from Debian's packages.\n"
                       "What is already made is checked, and made again if it is damaged.",
    };
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&USAGE, argc, argv, &status);
    if (!operands)
        return status;

    g_autoptr(GError) error = NULL;
    return tv_cli_make_image(&error) ? 0 : tv_cli_fail(error);
}
