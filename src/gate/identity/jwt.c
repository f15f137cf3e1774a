/* Reads a provider's access token. No message quotes any of it. */
#include "gate/identity/jwt.h"

#include "base/json.h"
#include "base/late_jose.h"

#define LAST_SECOND 253402300799.0 /* of the year 9999 */

#define refuse(error, ...) tv_fail(error, TV_ERROR_DENIED, __VA_ARGS__)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(jose_cfg_t, jose_cfg_decref)

static const char *const ALGORITHMS[] = {"RS256", "RS384", "RS512", "PS256", "PS384",
                                         "PS512", "ES256", "ES384", "ES512", NULL};

void tv_jwt_free(TvJwt *jwt)
{
    json_decref(jwt->jws);
    json_decref(jwt->header);
    json_decref(jwt->claims);
    g_free(jwt);
}

/* Duplicate keys and NUL are refused, since two readers could differ on either. */
static json_t *decode(const char *part)
{
    const size_t size = jose_b64_dec_buf(part, strlen(part), NULL, 0);
    g_autofree char *bytes = size == SIZE_MAX ? NULL : g_malloc(size + 1);
    return bytes && jose_b64_dec_buf(part, strlen(part), bytes, size) == size
               ? tv_json_read(bytes, size, JSON_REJECT_DUPLICATES, NULL)
               : NULL;
}

static bool is_access_token(const TvJwt *jwt)
{
    static const char *const TYPES[] = {"jwt", "at+jwt", "application/at+jwt", NULL};
    const char *stated = tv_json_text(jwt->header, "typ");
    g_autofree char *type = g_ascii_strdown(stated ? stated : "jwt", -1);
    return g_strv_contains(TYPES, type);
}

static bool check_form(const TvJwt *jwt, const char *issuer, GError **error)
{
    const char *algorithm = tv_json_text(jwt->header, "alg");
    if (!json_is_object(jwt->header) || !json_is_object(jwt->claims))
        return refuse(error, "the token is neither one of toolvm's nor a signed JWT");
    if (!algorithm || !g_strv_contains(ALGORITHMS, algorithm))
        return refuse(error, "the token's algorithm is not RS, PS or ES with 256, 384 or 512");
    if (!is_access_token(jwt) || json_object_get(jwt->header, "crit"))
        return refuse(error, "the token's header is not that of an access token");
    if (json_object_get(jwt->claims, "cnf"))
        return refuse(error, "the token is bound to a key, and toolvm takes only bearer tokens");
    return g_strcmp0(tv_json_text(jwt->claims, "iss"), issuer) == 0 ||
           refuse(error, "the token's issuer is not that of serve.oidc");
}

TvJwt *tv_jwt_parse(const char *token, const char *issuer, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(token, ".", 4);
    g_autoptr(TvJwt) jwt = g_new0(TvJwt, 1);
    if (g_strv_length(parts) == 3 && g_str_is_ascii(token))
        *jwt = (TvJwt){json_pack("{ss ss ss}", "protected", parts[0], "payload", parts[1],
                                 "signature", parts[2]),
                       decode(parts[0]), decode(parts[1])};
    return check_form(jwt, issuer, error) ? g_steal_pointer(&jwt) : NULL;
}

static void keep_quiet(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const char *file,
                       G_GNUC_UNUSED int line, G_GNUC_UNUSED uint64_t code,
                       G_GNUC_UNUSED const char *format, G_GNUC_UNUSED va_list arguments)
{
}

bool tv_jwt_verify(const TvJwt *jwt, const json_t *keys, GError **error)
{
    g_autoptr(jose_cfg_t) jose = jose_cfg();
    jose_cfg_set_err_func(jose, keep_quiet, NULL);
    const json_t *wanted = json_object_get(jwt->header, "kid");
    const char *type = *tv_json_text(jwt->header, "alg") == 'E' ? "EC" : "RSA";
    bool named = false;
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *key = json_array_get(keys, i);
        if (wanted && !json_equal(wanted, json_object_get(key, "kid")))
            continue;
        named = wanted;
        /* libjose takes an object with `keys` for a set, and holds a key to its `use` and `alg`. */
        if (g_strcmp0(tv_json_text(key, "kty"), type) == 0 && !json_object_get(key, "keys") &&
            jose_jws_ver(jose, jwt->jws, NULL, key, false))
            return true;
    }
    return tv_fail(error, named ? TV_ERROR_DENIED : TV_ERROR_NOT_FOUND,
                   "the token is not signed by a key of the provider's");
}

/* A claim's name may hold dots, as a URL does. Failing that, they lead into objects. */
static const json_t *claim(const json_t *claims, const char *name)
{
    const json_t *found = json_object_get(claims, name);
    if (found)
        return found;
    g_auto(GStrv) steps = g_strsplit(name, ".", -1);
    for (char **step = steps; *step; step++)
        claims = json_object_get(claims, *step);
    return claims;
}

/* One text, or a list of them, as a list. */
static json_t *texts_of(const json_t *value)
{
    json_t *texts = json_array();
    if (json_is_string(value))
        json_array_append(texts, (json_t *)value);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_is_string(json_array_get(value, i)))
            json_array_append(texts, json_array_get(value, i));
    return texts;
}

static json_t *scopes_of(const json_t *claims)
{
    const json_t *stated = json_object_get(claims, "scope");
    stated = stated ? stated : json_object_get(claims, "scp");
    if (!json_is_string(stated))
        return texts_of(stated);
    json_t *scopes = json_array();
    g_auto(GStrv) words = g_strsplit(json_string_value(stated), " ", -1);
    for (char **word = words; *word; word++)
        if (**word)
            json_array_append_new(scopes, json_string(*word));
    return scopes;
}

static bool check_audience(const json_t *claims, const json_t *stated, const char *url,
                           GError **error)
{
    g_autoptr(json_t) audiences = texts_of(json_object_get(claims, "aud"));
    g_autoptr(json_t) own = json_pack("[s s+ s+]", url, url, "/", url, "/mcp");
    const json_t *accepted = stated ? stated : own;
    for (size_t i = 0; i < json_array_size(accepted); i++)
        if (tv_json_has_text(audiences, json_string_value(json_array_get(accepted, i))))
            return true;
    return refuse(error, "the token's audience is not %s", stated ? "in serve.oidc.audience" : url);
}

static bool check_time(const json_t *claims, int64_t now, GError **error)
{
    const json_t *expiry = json_object_get(claims, "exp");
    if (!json_is_number(expiry) || json_number_value(expiry) > LAST_SECOND)
        return refuse(error, "the token has no expiry");
    if (json_number_value(expiry) <= (double)now)
        return refuse(error, "the token has expired; get a new one");
    static const char *const STARTS[] = {"nbf", "iat"};
    for (size_t i = 0; i < G_N_ELEMENTS(STARTS); i++) {
        const json_t *start = json_object_get(claims, STARTS[i]);
        if (start &&
            (!json_is_number(start) || json_number_value(start) > (double)(now + TV_JWT_SKEW_S)))
            return refuse(error, "the token is not valid yet; check both clocks");
    }
    return true;
}

/* RFC 9068 has the first name, Keycloak and Entra the second, Okta the third. A provider may let a
 * client add the others as claims of its own, so all that are there must agree. */
static bool is_of_client(const json_t *claims, const char *client)
{
    static const char *const NAMES[] = {"client_id", "azp", "cid"};
    bool is_named = false;
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES); i++) {
        const json_t *stated = json_object_get(claims, NAMES[i]);
        if (stated && g_strcmp0(json_string_value(stated), client) != 0)
            return false;
        is_named = is_named || stated;
    }
    return is_named;
}

static char *tenant_of(const json_t *claims, const TvOidcConfig *oidc, GError **error)
{
    if (oidc->tenant)
        return g_strdup(oidc->tenant);
    const json_t *value = claim(claims, oidc->tenant_claim);
    const char *name =
        json_string_value(json_array_size(value) == 1 ? json_array_get(value, 0) : value);
    if (tv_identity_is_tenant(name) && !g_str_equal(name, TV_TENANT_LOCAL))
        return g_strdup(name);
    tv_set_error(error, TV_ERROR_DENIED, "the token's claim `%s` does not name one tenant",
                 oidc->tenant_claim);
    return NULL;
}

/* Entra leaves a long list out, and a rule that denies a group would then miss its member. */
static bool check_names(const json_t *claims, const TvOidcConfig *oidc, const char *subject,
                        GError **error)
{
    if (json_object_get(json_object_get(claims, "_claim_names"), oidc->groups_claim))
        return refuse(error, "the provider left the groups out of the token, as too many; have it "
                             "send only those that toolvm needs");
    return tv_identity_is_subject(subject) ||
           refuse(error, "the token's claim `%s` does not name a subject", oidc->subject_claim);
}

TvIdentity *tv_jwt_identity(const TvJwt *jwt, const TvServeConfig *serve, const char *url,
                            int64_t now, GError **error)
{
    const TvOidcConfig *oidc = &serve->oidc;
    const json_t *claims = jwt->claims;
    const char *subject = json_string_value(claim(claims, oidc->subject_claim));
    g_autoptr(TvIdentity) identity = tv_identity_new();
    if (!check_audience(claims, oidc->audience, url, error) || !check_time(claims, now, error) ||
        !check_names(claims, oidc, subject, error) ||
        !(identity->tenant = tenant_of(claims, oidc, error)))
        return NULL;
    identity->subject = g_strdup(subject);
    identity->groups = texts_of(claim(claims, oidc->groups_claim));
    identity->scopes = scopes_of(claims);
    identity->expires_at = (int64_t)json_number_value(json_object_get(claims, "exp"));
    /* A token that a person gave to any other client is in an agent's hands. */
    if (is_of_client(claims, oidc->client_id))
        identity->roles = tv_held_roles_of_groups(&serve->roles, identity->groups);
    return g_steal_pointer(&identity);
}
