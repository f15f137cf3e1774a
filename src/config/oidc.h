/* The config's `serve.oidc` and `serve.roles`: the company's identity provider. */
#pragma once

#include "config/tenant.h"

typedef struct {
    char *issuer;     /* NULL when there is no provider, and then so is the rest */
    json_t *audience; /* NULL for toolvm's own URL */
    json_t *scopes;   /* that a token must have; may be NULL */
    char *client_id;  /* toolvm's own, for signing in */
    char *client_secret_file;
    char *subject_claim, *groups_claim;
    char *tenant_claim, *tenant; /* one is set */
    int64_t login_ttl_ms;        /* of the key that a sign-in gives */
    int64_t keys_ttl_ms;         /* for how long the provider's keys are believed */
} TvOidcConfig;

/* The provider's groups that hold each role; NULL for none. */
typedef struct {
    json_t *approver, *auditor, *operator;
} TvRoleGroups;

TvKeyReader tv_oidc_config_read, tv_role_groups_read;
void tv_oidc_config_clear(TvOidcConfig *oidc);
void tv_role_groups_clear(TvRoleGroups *roles);

/* 1 to 64 letters, digits and "._-", of which the first is a letter or a digit. */
bool tv_identity_is_tenant(const char *text);

/* What an OAuth scope may be: printable ASCII but for space, quote and backslash. */
bool tv_identity_is_scope(const char *text);

/* Whether a token may be sent there: the URL is https, or http on this host. It may be NULL. */
bool tv_url_is_private(const char *url);
