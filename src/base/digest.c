/* SHA-256 digests. */
#include "base/digest.h"

#include "base/canonical.h"
#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <openssl/evp.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

static void *fetch_algorithm(G_GNUC_UNUSED void *data)
{
    return EVP_MD_fetch(NULL, "SHA256", NULL);
}

static EVP_MD_CTX *begin(void)
{
    /* Looking it up costs as much as the digest of a short text. */
    static GOnce once = G_ONCE_INIT;
    const EVP_MD *algorithm = g_once(&once, fetch_algorithm, NULL);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || !EVP_DigestInit_ex(context, algorithm, NULL))
        g_error("OpenSSL offers no SHA-256");
    return context;
}

static TvDigest finish(EVP_MD_CTX *context)
{
    uint8_t raw[TV_DIGEST_LENGTH / 2];
    EVP_DigestFinal_ex(context, raw, NULL);
    TvDigest digest;
    tv_text_hex(raw, sizeof raw, digest.hex);
    return digest;
}

TvDigest tv_digest_bytes(const void *bytes, size_t size)
{
    g_autoptr(EVP_MD_CTX) context = begin();
    EVP_DigestUpdate(context, bytes, size);
    return finish(context);
}

TvDigest tv_digest_json(const json_t *value)
{
    g_autoptr(GString) text = g_string_sized_new(1024);
    tv_canonical_append(text, value);
    return tv_digest_bytes(text->str, text->len);
}

bool tv_digest_file(int fd, TvDigest *digest, GError **error)
{
    g_autoptr(EVP_MD_CTX) context = begin();
    uint8_t block[65536];
    ssize_t count = 0;
    for (off_t offset = 0; (count = pread(fd, block, sizeof block, offset)) > 0; offset += count)
        EVP_DigestUpdate(context, block, (size_t)count);
    if (count < 0)
        return tv_fail_errno(error, "cannot read a file to take its digest");
    *digest = finish(context);
    return true;
}

bool tv_digest_path(const char *path, TvDigest *digest, GError **error)
{
    g_autofd int fd = tv_file_open(path, O_RDONLY, error);
    return fd >= 0 && tv_digest_file(fd, digest, error);
}

bool tv_digest_parse(const char *text, TvDigest *digest)
{
    if (!text || strspn(text, "0123456789abcdef") != TV_DIGEST_LENGTH || text[TV_DIGEST_LENGTH])
        return false;
    memcpy(digest->hex, text, sizeof digest->hex);
    return true;
}
