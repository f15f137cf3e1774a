/* Gets a secret's value from where the operator keeps it. */
#pragma once

#include "base/error.h"

#define TV_SECRET_COMMAND_MS_MAX 60000

/* Text that is wiped when it is freed. */
typedef char TvSecretValue;
void tv_secret_value_free(TvSecretValue *value);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvSecretValue, tv_secret_value_free)

/* Drops a byte order mark, and the blanks around a value that has one line. */
TvSecretValue *tv_secret_value_clean(const char *bytes, size_t size, GError **error);

/* `source` is as tv_vault_set takes it. Only with `for_operator` may an error name a host path or
 * quote a command's stderr. */
TvSecretValue *tv_secret_source_read(const json_t *source, bool for_operator, GError **error);
