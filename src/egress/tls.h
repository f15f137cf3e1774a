/* TLS on the proxy's two legs: toward the guest under the sandbox's CA, and toward the server. */
#pragma once

#include "base/error.h"

#include <openssl/ssl.h>

typedef struct TvTls TvTls;

/* Takes over `trusted`, a file of the CAs that may vouch for servers. */
TvTls *tv_tls_new(const char *certificate, const char *key, int trusted, GError **error);
void tv_tls_free(TvTls *tls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvTls, tv_tls_free)

/* `host` is in normal form, and must outlive the result. NULL when OpenSSL fails. */
SSL *tv_tls_toward_guest(TvTls *tls, const char *host);
SSL *tv_tls_toward_server(TvTls *tls, const char *host);

/* Why a handshake was refused at this end, and what to do about it; NULL if it was not. */
const char *tv_tls_objection(const SSL *leg);

/* Whether a name that a guest gave, in any spelling, is `host`. */
bool tv_names_host(const char *name, const char *host);
