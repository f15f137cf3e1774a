/* Makes X.509 certificates, and reads and writes them as PEM. */
#pragma once

#include "base/error.h"

#include <openssl/x509.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)

/* All that return a pointer return NULL when OpenSSL fails. */

EVP_PKEY *tv_key_new(void);
EVP_PKEY *tv_key_parse(const char *pem);
char *tv_key_format(const EVP_PKEY *key);

X509 *tv_certificate_parse(const char *pem);
char *tv_certificate_format(const X509 *certificate);

/* Signed with its own key. */
X509 *tv_certificate_of_authority(EVP_PKEY *key);

/* For a server with these names or addresses, of which NULL is the last. */
X509 *tv_certificate_of_server(const char *const *hosts, EVP_PKEY *key, X509 *issuer,
                               EVP_PKEY *issuer_key);
