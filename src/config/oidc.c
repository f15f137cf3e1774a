/* The config's `serve.oidc` and `serve.roles`. */
#include "config/oidc.h"

#include "base/json.h"
#include "config/target.h"

#define SCOPE_MAX 256
#define MINUTE_MS INT64_C(60000)
#define HOUR_MS (60 * MINUTE_MS)

bool tv_identity_is_tenant(const char *text)
{
    return text && tv_tenant_check_name(text, NULL);
}

static bool is_word(const char *text)
{
    while (g_ascii_isgraph(*text))
        text++;
    return !*text;
}

bool tv_identity_is_scope(const char *text)
{
    return text && *text && strlen(text) <= SCOPE_MAX && is_word(text) && !strpbrk(text, "\"\\");
}

bool tv_url_is_private(const char *url)
{
    g_autoptr(GUri) parts =
        url && is_word(url) ? g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL) : NULL;
    g_autofree char *host =
        parts && g_uri_get_host(parts) ? tv_host_normalize(g_uri_get_host(parts)) : NULL;
    return host && !g_uri_get_userinfo(parts) && !g_uri_get_fragment(parts) &&
           (g_str_equal(g_uri_get_scheme(parts), "https") ||
            (g_str_equal(g_uri_get_scheme(parts), "http") && tv_host_is_local(host)));
}

static bool read_entry(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    g_autofree char *name = NULL;
    if (!tv_setting_read_name(setting, key, &name, error))
        return false;
    tv_json_add_text(field, name);
    return true;
}

static bool read_names(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    return tv_setting_read_list(setting, read_entry, key, *(json_t **)field = json_array(), error);
}

static bool read_scopes(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    if (!read_names(setting, key, field, error))
        return false;
    const json_t *scopes = *(json_t **)field;
    for (size_t i = 0; i < json_array_size(scopes); i++)
        if (!tv_identity_is_scope(json_string_value(json_array_get(scopes, i))))
            return tv_setting_fail(setting, error, "expected a list of scopes, such as [run]");
    return true;
}

static bool read_issuer(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    char **issuer = field;
    return tv_setting_read_name(setting, key, issuer, error) &&
           ((tv_url_is_private(*issuer) && !strchr(*issuer, '?')) ||
            tv_setting_fail(setting, error,
                            "expected the https:// URL that the provider's tokens have in `iss`"));
}

static bool read_tenant(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    char **tenant = field;
    return tv_setting_read_name(setting, key, tenant, error) &&
           ((tv_identity_is_tenant(*tenant) && !g_str_equal(*tenant, TV_TENANT_LOCAL)) ||
            tv_setting_fail(setting, error, "expected a tenant's name, other than `local`"));
}

static void fill(char **field, const char *otherwise)
{
    if (!*field)
        *field = g_strdup(otherwise);
}

#define FIELD(member) offsetof(TvOidcConfig, member)

bool tv_oidc_config_read(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                         GError **error)
{
    static const TvKey KEYS[] = {
        {"issuer", read_issuer, FIELD(issuer)},
        {"audience", read_names, FIELD(audience)},
        {"scopes", read_scopes, FIELD(scopes)},
        {"client_id", tv_setting_read_name, FIELD(client_id)},
        {"client_secret_file", tv_setting_read_host_path, FIELD(client_secret_file)},
        {"subject_claim", tv_setting_read_name, FIELD(subject_claim)},
        {"groups_claim", tv_setting_read_name, FIELD(groups_claim)},
        {"tenant_claim", tv_setting_read_name, FIELD(tenant_claim)},
        {"tenant", read_tenant, FIELD(tenant)},
        {"login_ttl", tv_setting_read_milliseconds, FIELD(login_ttl_ms), 1000, HOUR_MS * 24 * 7},
        {"keys_ttl", tv_setting_read_milliseconds, FIELD(keys_ttl_ms), 1000, 24 * HOUR_MS},
        {0},
    };
    TvOidcConfig *oidc = field;
    *oidc = (TvOidcConfig){.login_ttl_ms = 8 * HOUR_MS, .keys_ttl_ms = 15 * MINUTE_MS};
    if (!tv_setting_read_section(setting, KEYS, oidc, error))
        return false;
    if (!oidc->issuer)
        return tv_setting_fail(setting, error, "give the provider's `issuer`");
    if (oidc->tenant && oidc->tenant_claim)
        return tv_setting_fail(setting, error, "give `tenant` or `tenant_claim`, not both");
    fill(&oidc->client_id, "toolvm");
    fill(&oidc->subject_claim, "sub");
    fill(&oidc->groups_claim, "groups");
    fill(&oidc->tenant, oidc->tenant_claim ? NULL : "default");
    return !tv_json_has_text(oidc->audience, oidc->client_id) ||
           tv_setting_fail(setting, error,
                           "`audience` names `client_id`, so an ID token would pass for an access "
                           "token; register toolvm's API and its sign-in as two applications");
}

bool tv_role_groups_read(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                         GError **error)
{
    static const TvKey KEYS[] = {
        {"operator", read_names, offsetof(TvRoleGroups, operator)},
        {"approver", read_names, offsetof(TvRoleGroups, approver)},
        {"auditor", read_names, offsetof(TvRoleGroups, auditor)},
        {0},
    };
    return tv_setting_read_section(setting, KEYS, field, error);
}

void tv_oidc_config_clear(TvOidcConfig *oidc)
{
    g_free(oidc->issuer);
    json_decref(oidc->audience);
    json_decref(oidc->scopes);
    g_free(oidc->client_id);
    g_free(oidc->client_secret_file);
    g_free(oidc->subject_claim);
    g_free(oidc->groups_claim);
    g_free(oidc->tenant_claim);
    g_free(oidc->tenant);
}

void tv_role_groups_clear(TvRoleGroups *roles)
{
    json_decref(roles->approver);
    json_decref(roles->auditor);
    json_decref(roles->operator);
}
