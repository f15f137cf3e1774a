/* What diff and apply share: the call, and the list of changes that it streams. */
#pragma once

#include "cli/call.h"

/* Adds SANDBOX [PATH...] to `arguments`, which it takes over, and calls. A patch goes to stdout.
 * The changes are appended to `changes`, even if the call then fails. */
json_t *tv_cli_call_for_changes(const char *operation, json_t *arguments, char *const *operands,
                                json_t *changes, GError **error);

/* Prints a line such as "M\tpath". */
void tv_cli_print_change(const json_t *change);

/* Prints the result with its changes as JSON. */
void tv_cli_print_changes_json(json_t *result, json_t *changes);
