/* Makes X.509 certificates with all that strict clients ask for, such as key identifiers. */
#include "egress/certificate.h"

#include "base/text.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#define AUTHORITY_DAYS 3653
#define SERVER_DAYS 30
#define CLOCK_SLACK_DAYS 7 /* a guest's clock stands still while its host sleeps */

G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_EXTENSION, X509_EXTENSION_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GENERAL_NAMES, GENERAL_NAMES_free)

EVP_PKEY *tv_key_new(void)
{
    return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

EVP_PKEY *tv_key_parse(const char *pem)
{
    g_autoptr(BIO) text = BIO_new_mem_buf(pem, -1);
    return PEM_read_bio_PrivateKey(text, NULL, NULL, (char[]){""});
}

X509 *tv_certificate_parse(const char *pem)
{
    g_autoptr(BIO) text = BIO_new_mem_buf(pem, -1);
    return PEM_read_bio_X509(text, NULL, NULL, NULL);
}

static char *text_of(BIO *memory)
{
    char *bytes = NULL;
    const long size = BIO_get_mem_data(memory, &bytes);
    return g_strndup(bytes, (size_t)size);
}

char *tv_key_format(const EVP_PKEY *key)
{
    g_autoptr(BIO) text = BIO_new(BIO_s_secmem());
    return PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL) ? text_of(text) : NULL;
}

char *tv_certificate_format(const X509 *certificate)
{
    g_autoptr(BIO) text = BIO_new(BIO_s_mem());
    return PEM_write_bio_X509(text, certificate) ? text_of(text) : NULL;
}

static bool add_extension(X509 *certificate, X509 *issuer, int kind, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    g_autoptr(X509_EXTENSION) extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
    return extension && X509_add_ext(certificate, extension, -1);
}

/* With no `issuer`, it is its own. */
static X509 *draft(const char *name, EVP_PKEY *key, X509 *issuer, int days)
{
    g_autoptr(X509) certificate = X509_new();
    if (!certificate)
        return NULL;
    X509 *signer = issuer ? issuer : certificate;
    uint64_t serial = 0;
    const bool drafted =
        RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 &&
        X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
        X509_time_adj_ex(X509_getm_notBefore(certificate), -CLOCK_SLACK_DAYS, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                                   (const unsigned char *)name, -1, -1, 0) &&
        X509_set_issuer_name(certificate, X509_get_subject_name(signer)) &&
        X509_set_pubkey(certificate, key) &&
        add_extension(certificate, signer, NID_subject_key_identifier, "hash") &&
        add_extension(certificate, signer, NID_authority_key_identifier, "keyid:always");
    return drafted ? g_steal_pointer(&certificate) : NULL;
}

X509 *tv_certificate_of_authority(EVP_PKEY *key)
{
    /* A guest that was forked can hold several, and a trust store finds them by name. */
    uint8_t random[8];
    char mark[2 * sizeof random + 1];
    if (RAND_bytes(random, sizeof random) != 1)
        return NULL;
    tv_text_hex(random, sizeof random, mark);
    g_autofree char *name = g_strconcat("toolvm sandbox CA ", mark, NULL);

    g_autoptr(X509) made = draft(name, key, NULL, AUTHORITY_DAYS);
    const bool whole =
        made && add_extension(made, made, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
        add_extension(made, made, NID_key_usage, "critical,keyCertSign,cRLSign") &&
        X509_sign(made, key, EVP_sha256());
    return whole ? g_steal_pointer(&made) : NULL;
}

static bool add_hosts(X509 *certificate, const char *const *hosts)
{
    g_autoptr(GENERAL_NAMES) names = GENERAL_NAMES_new();
    for (; *hosts; hosts++) {
        const int kind = g_hostname_is_ip_address(*hosts) ? GEN_IPADD : GEN_DNS;
        GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, kind, *hosts, 0);
        if (!name || sk_GENERAL_NAME_push(names, name) <= 0)
            return false;
    }
    return X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;
}

X509 *tv_certificate_of_server(const char *const *hosts, EVP_PKEY *key, X509 *issuer,
                               EVP_PKEY *issuer_key)
{
    const char *name = strlen(hosts[0]) <= ub_common_name ? hosts[0] : "toolvm proxy";
    g_autoptr(X509) made = draft(name, key, issuer, SERVER_DAYS);
    const bool whole = made && add_hosts(made, hosts) &&
                       add_extension(made, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
                       add_extension(made, issuer, NID_key_usage, "critical,digitalSignature") &&
                       add_extension(made, issuer, NID_ext_key_usage, "serverAuth") &&
                       X509_sign(made, issuer_key, EVP_sha256());
    return whole ? g_steal_pointer(&made) : NULL;
}
