/* toolvm narrow */
#include "cli/call.h"

int tv_cli_narrow(int argc, char **argv)
{
    bool none = false;
    bool json = false;
    const TvOption options[] = {
        {"none", .help = "keep no rule at all", .flag = &none},
        {"json", .help = "print the rules that are left, and how many connections ended",
         .flag = &json},
        {0},
    };
    const TvUsage usage = {
        "narrow [FLAGS] SANDBOX [RULE...]",
        "Leaves a sandbox only what these rules allow, and ends its other connections.\n"
        "This cannot be undone, and holds for its later forks and snapshots too.",
        options, .min_operands = 1, .max_operands = TV_OPERANDS_ANY};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    if (none == (operands[1] != NULL)) {
        tv_cli_say("give either the rules to keep or --none; usage: toolvm %s", usage.synopsis);
        return TV_EXIT_FAILED;
    }

    json_t *rules = json_array();
    for (char **rule = operands + 1; *rule; rule++)
        json_array_append_new(rules, tv_cli_word(*rule));
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) result = tv_cli_call(
        "sandbox_narrow", json_pack("{so so}", "sandbox", tv_cli_word(operands[0]), "allow", rules),
        NULL, &error);
    if (!result)
        return tv_cli_fail(error);
    if (json)
        tv_cli_print_json(result);
    return 0;
}
