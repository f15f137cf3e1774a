/* What one sandbox may reach and use today: its rules and its secrets. */
#pragma once

#include "config/vault.h"
#include "sandbox/sandbox.h"

/* Immutable and reference-counted. */
typedef struct {
    TvConfig *config; /* that it follows from, with the sandbox's flags */
    TvGrant *grant;
    TvMirrors *mirrors;
    TvReach *reach;
    GPtrArray *secrets; /* of TvSecretGrant */
    /* For each command: placeholders, exposed values and mirrors. */
    json_t *env;
} TvAccess;

/* NULL until it first runs. With `today`, it follows an edit of the config first. */
TvAccess *tv_sandbox_access(TvSandbox *sandbox, const TvConfig *today);

void tv_access_unref(TvAccess *access);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvAccess, tv_access_unref)

TvVault *tv_sandboxes_vault(TvSandboxes *all);
