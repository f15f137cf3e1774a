/* A sandbox's own certificate authority. */
#include "egress/authority.h"

#include "egress/certificate.h"

TvAuthority *tv_authority_new(GError **error)
{
    g_autoptr(EVP_PKEY) key = tv_key_new();
    g_autoptr(X509) certificate = key ? tv_certificate_of_authority(key) : NULL;
    g_autoptr(TvAuthority) authority = g_new0(TvAuthority, 1);
    if (certificate)
        *authority = (TvAuthority){tv_certificate_format(certificate), tv_key_format(key)};
    if (authority->certificate && authority->key)
        return g_steal_pointer(&authority);
    tv_set_error(error, TV_ERROR_HOST,
                 "cannot make the sandbox's CA; see that this host's OpenSSL allows P-256 keys");
    return NULL;
}

TvAuthority *tv_authority_of(const char *certificate, const char *key)
{
    TvAuthority *authority = g_new(TvAuthority, 1);
    *authority = (TvAuthority){g_strdup(certificate), g_strdup(key)};
    return authority;
}

void tv_authority_free(TvAuthority *authority)
{
    if (authority->key)
        explicit_bzero(authority->key, strlen(authority->key));
    g_free(authority->key);
    g_free(authority->certificate);
    g_free(authority);
}
