/* toolvm diff */
#include "cli/changes.h"

#include <stdio.h>

static void advise(const json_t *result, const json_t *changes)
{
    fflush(stdout);
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        if (tv_json_text(change, "refusal"))
            tv_cli_say("apply will leave out %s: %s", tv_json_text(change, "quoted"),
                       tv_json_text(change, "refusal"));
    }
    if (!isatty(STDERR_FILENO))
        return;
    if (json_array_size(changes) == 0)
        tv_cli_say("no changes");
    else
        tv_cli_say("to write exactly these changes to %s, give apply --expect %s",
                   tv_json_text(result, "folder"), tv_json_text(result, "fingerprint"));
}

int tv_cli_diff(int argc, char **argv)
{
    bool stat = false;
    bool names = false;
    bool binary = false;
    bool json = false;
    bool exit_code = false;
    const TvOption options[] = {
        {"stat", .help = "count the changed lines of each file", .flag = &stat},
        {"name-status", .help = "list the files: A added, M modified, D deleted", .flag = &names},
        {"binary", .help = "include binary files' contents, for `git apply`", .flag = &binary},
        {"json", .help = "list the files as JSON", .flag = &json},
        {"exit-code", .help = "exit with 1 if there are changes", .flag = &exit_code},
        {0},
    };
    const TvUsage usage = {
        "diff [FLAGS] SANDBOX [PATH...]",
        "Shows, as a git patch, what the sandbox has changed in its --workspace since it was\n"
        "made or last applied. Paths start at the workspace's top.",
        options, .min_operands = 1, .max_operands = TV_OPERANDS_ANY};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    if (stat + (names || json) + binary > 1) {
        tv_cli_say("give only one of --stat, --name-status, --binary and --json");
        return TV_EXIT_FAILED;
    }

    const char *format = binary ? "binary" : "patch";
    if (stat || names || json)
        format = stat ? "stat" : NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) changes = json_array();
    g_autoptr(json_t) result = tv_cli_call_for_changes(
        "workspace_diff", json_pack("{ss*}", "format", format), operands, changes, &error);
    if (!result)
        return tv_cli_fail(error);

    if (json) {
        tv_cli_print_changes_json(result, changes);
    } else {
        for (size_t i = 0; names && i < json_array_size(changes); i++)
            tv_cli_print_change(json_array_get(changes, i));
        advise(result, changes);
    }
    return exit_code && json_array_size(changes) > 0 ? TV_EXIT_FAULT_FOUND : 0;
}
