/* TLS on the proxy's two legs. */
#include "egress/tls.h"

#include "config/target.h"
#include "egress/certificate.h"

#include <openssl/x509v3.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL, SSL_free)

static const unsigned char ALPN[] = "\x08http/1.1";
#define ALPN_SIZE (sizeof ALPN - 1)

/* An emulated guest has no AES instructions, and deciphers ChaCha20 three times as fast. */
#define GUEST_CIPHERS "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384"

struct TvTls {
    X509 *authority;
    EVP_PKEY *authority_key;
    EVP_PKEY *key; /* of every certificate that the guest is shown */
    SSL_CTX *toward_guest, *toward_server;
    int trusted;
    GOnce trust_loaded;
};

static int objection_index;

static void free_objection(G_GNUC_UNUSED void *leg, void *text, G_GNUC_UNUSED CRYPTO_EX_DATA *all,
                           G_GNUC_UNUSED int index, G_GNUC_UNUSED long number,
                           G_GNUC_UNUSED void *data)
{
    g_free(text);
}

const char *tv_tls_objection(const SSL *leg)
{
    return SSL_get_ex_data(leg, objection_index);
}

/* Takes over the text. */
static void object(SSL *leg, char *text)
{
    if (tv_tls_objection(leg) || !SSL_set_ex_data(leg, objection_index, text))
        g_free(text);
}

bool tv_names_host(const char *name, const char *host)
{
    g_autofree char *normal = tv_host_normalize(name);
    return normal &&
           (g_str_equal(normal, host) || (tv_host_is_local(normal) && tv_host_is_local(host)));
}

/* A client gives no name for an address. The server is held to `host` either way. */
static int check_name(SSL *leg, int *alert, G_GNUC_UNUSED void *data)
{
    const char *name = SSL_get_servername(leg, TLSEXT_NAMETYPE_host_name);
    const char *host = SSL_get_app_data(leg);
    if (!name || tv_names_host(name, host))
        return SSL_TLSEXT_ERR_OK;
    object(leg, g_strdup_printf("the TLS name is not %s, to which the connection was made", host));
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_protocol(SSL *leg, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offer, unsigned offer_size,
                           G_GNUC_UNUSED void *data)
{
    if (SSL_select_next_proto((unsigned char **)chosen, chosen_size, ALPN, ALPN_SIZE, offer,
                              offer_size) == OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_OK;
    object(leg, g_strdup("the client does not offer HTTP/1.1; HTTP/2, gRPC and other protocols "
                         "need a tcp:// rule"));
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool is_for_want_of_a_ca(int problem)
{
    return problem == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
           problem == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT ||
           problem == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE ||
           problem == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN ||
           problem == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT;
}

static int explain_verdict(int verified, X509_STORE_CTX *chain)
{
    if (verified)
        return verified;
    SSL *leg = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
    const int problem = X509_STORE_CTX_get_error(chain);
    const X509 *certificate = X509_STORE_CTX_get_current_cert(chain);
    char issuer[256];
    if (is_for_want_of_a_ca(problem) && certificate &&
        X509_NAME_oneline(X509_get_issuer_name(certificate), issuer, sizeof issuer))
        object(leg, g_strdup_printf("its certificate has the unknown issuer %s; to trust that CA, "
                                    "name its file as network.ca_file in the config",
                                    issuer));
    else
        object(leg, g_strdup_printf("its certificate is not valid (%s)",
                                    X509_verify_cert_error_string(problem)));
    return verified;
}

static bool configure(const TvTls *tls)
{
    SSL_CTX_set_tlsext_servername_callback(tls->toward_guest, check_name);
    SSL_CTX_set_alpn_select_cb(tls->toward_guest, choose_protocol, NULL);
    /* With no resumption, every handshake names its host, and none leaves anything behind. */
    SSL_CTX_set_session_cache_mode(tls->toward_guest, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(tls->toward_guest, SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);

    SSL_CTX_set_verify(tls->toward_server, SSL_VERIFY_PEER, explain_verdict);
    /* A company's file often holds the intermediate CA alone. */
    return X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(tls->toward_server),
                                       X509_V_FLAG_PARTIAL_CHAIN) &&
           SSL_CTX_set_alpn_protos(tls->toward_server, ALPN, ALPN_SIZE) == 0 &&
           SSL_CTX_set_ciphersuites(tls->toward_guest, GUEST_CIPHERS) &&
           SSL_CTX_set_num_tickets(tls->toward_guest, 0) &&
           SSL_CTX_set_min_proto_version(tls->toward_guest, TLS1_2_VERSION) &&
           SSL_CTX_set_min_proto_version(tls->toward_server, TLS1_2_VERSION);
}

TvTls *tv_tls_new(const char *certificate, const char *key, int trusted, GError **error)
{
    objection_index = SSL_get_ex_new_index(0, NULL, NULL, NULL, free_objection);
    g_autoptr(TvTls) tls = g_new(TvTls, 1);
    *tls = (TvTls){tv_certificate_parse(certificate),
                   tv_key_parse(key),
                   tv_key_new(),
                   SSL_CTX_new(TLS_server_method()),
                   SSL_CTX_new(TLS_client_method()),
                   trusted,
                   G_ONCE_INIT};
    if (!tls->authority || !tls->authority_key ||
        !X509_check_private_key(tls->authority, tls->authority_key))
        tv_set_error(error, TV_ERROR_DAMAGED, "the sandbox's CA is damaged");
    else if (!tls->key || !tls->toward_guest || !tls->toward_server || !configure(tls))
        tv_set_error(error, TV_ERROR_HOST, "cannot set up OpenSSL");
    else
        return g_steal_pointer(&tls);
    return NULL;
}

void tv_tls_free(TvTls *tls)
{
    X509_free(tls->authority);
    EVP_PKEY_free(tls->authority_key);
    EVP_PKEY_free(tls->key);
    SSL_CTX_free(tls->toward_guest);
    SSL_CTX_free(tls->toward_server);
    tv_close(&tls->trusted);
    g_free(tls);
}

SSL *tv_tls_toward_guest(TvTls *tls, const char *host)
{
    static const char *const LOCAL[] = {"localhost", "127.0.0.1", "::1", NULL};
    const char *const alone[] = {host, NULL};
    g_autoptr(X509) certificate = tv_certificate_of_server(
        tv_host_is_local(host) ? LOCAL : alone, tls->key, tls->authority, tls->authority_key);
    g_autoptr(SSL) leg = certificate ? SSL_new(tls->toward_guest) : NULL;
    if (!leg || !SSL_use_cert_and_key(leg, certificate, tls->key, NULL, true) ||
        !SSL_set_app_data(leg, (char *)host))
        return NULL;
    SSL_set_accept_state(leg);
    return g_steal_pointer(&leg);
}

/* This is slow, and so is left until a server needs it. A failure leaves nothing trusted. */
static void *load_trust(void *data)
{
    const TvTls *tls = data;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", tls->trusted);
    SSL_CTX_load_verify_file(tls->toward_server, path);
    return NULL;
}

SSL *tv_tls_toward_server(TvTls *tls, const char *host)
{
    g_once(&tls->trust_loaded, load_trust, tls);
    g_autoptr(SSL) leg = SSL_new(tls->toward_server);
    if (!leg)
        return NULL;
    SSL_set_hostflags(leg, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(leg);
    const bool named = g_hostname_is_ip_address(host)
                           ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(leg), host)
                           : SSL_set1_host(leg, host) && SSL_set_tlsext_host_name(leg, host);
    return named ? g_steal_pointer(&leg) : NULL;
}
