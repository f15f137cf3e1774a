/* Gathers the CAs that may vouch for servers. */
#include "egress/trust.h"

#include "base/file.h"
#include "egress/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#define SYSTEM_CAS "/etc/ssl/certs/ca-certificates.crt"
#define CA_FILE_MAX (8U << 20)

/* Only certificates are copied, so a key in the same file stays out of the jail. */
static bool add_file(GString *all, const char *path, GError **error)
{
    g_autoptr(GBytes) content = tv_file_load(path, CA_FILE_MAX, error);
    if (!content)
        return false;
    g_autoptr(BIO) text =
        BIO_new_mem_buf(g_bytes_get_data(content, NULL), (int)g_bytes_get_size(content));
    const size_t before = all->len;
    ERR_clear_error();
    for (;;) {
        g_autoptr(X509) certificate = text ? PEM_read_bio_X509_AUX(text, NULL, NULL, NULL) : NULL;
        g_autofree char *pem = certificate ? tv_certificate_format(certificate) : NULL;
        if (!pem)
            break;
        g_string_append(all, pem);
    }
    const bool read_to_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    return (read_to_end && all->len > before) ||
           tv_fail(error, TV_ERROR_INVALID,
                   "%s is not a list of certificates in PEM; `openssl x509 -inform der -in FILE` "
                   "converts one from DER",
                   path);
}

int tv_trust_gather(const char *const *ca_files, GError **error)
{
    g_autoptr(GString) all = g_string_new(NULL);
    for (; ca_files && *ca_files; ca_files++)
        if (!add_file(all, *ca_files, error))
            return -1;
    g_autoptr(GBytes) system = tv_file_load(SYSTEM_CAS, CA_FILE_MAX, error);
    if (!system) {
        g_prefix_error(error, "the package ca-certificates is needed: ");
        return -1;
    }
    g_string_append_len(all, g_bytes_get_data(system, NULL), (gssize)g_bytes_get_size(system));
    g_autoptr(GBytes) bytes = g_bytes_new_static(all->str, all->len);
    return tv_file_of_bytes(bytes, error);
}
