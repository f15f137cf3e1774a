/* For tests that make and check folders by shell. */
#pragma once

#include "scratch.h"

/* Runs a script that must succeed in the current folder, and returns what it printed. */
static inline char *shell_output(const char *script)
{
    const char *argv[] = {"/bin/bash", "-ec", script, NULL};
    char *printed = NULL;
    int status = 0;
    assert_true(g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_DEFAULT, NULL, NULL, &printed, NULL,
                             &status, NULL));
    if (status != 0)
        fail_msg("failed: %s\n%s", script, printed);
    return printed;
}

#define shell(script) g_free(shell_output(script))
#define assert_prints(script, expected) assert_owned_equal(shell_output(script), (expected))

/* Gives each test an empty current folder. */
static inline int enter_scratch(void **state)
{
    umask(022);
    *state = scratch_new();
    return chdir(*state);
}

static inline int leave_scratch(void **state)
{
    shell("chmod -R u+rwX .");
    tv_draft_discard(*state);
    return chdir("/");
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)
