/* Adds the sandbox's certificate to the system's bundle, which also serves under sudo, and to the
 * folder from which that bundle is rebuilt. An image that cannot take it there still has the
 * variables. */
#include "guest/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_FILE "/run/toolvm/ca.pem"
#define BUNDLE_LINK "/run/toolvm/ca-bundle.pem"
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Debian and Alpine; Fedora; SUSE; and what LibreSSL reads. */
static const char *const BUNDLES[] = {"/etc/ssl/certs/ca-certificates.crt",
                                      "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                      "/etc/ssl/cert.pem"};
static const char *const ANCHORS[] = {"/usr/local/share/ca-certificates/toolvm.crt",
                                      "/etc/pki/ca-trust/source/anchors/toolvm.crt",
                                      "/etc/pki/trust/anchors/toolvm.crt"};
/* For an image that has no certificates yet. */
static const char *const FOLDERS[] = {"/etc/ssl", "/etc/ssl/certs", "/usr/local/share",
                                      "/usr/local/share/ca-certificates"};

static const char *const VARIABLES[TV_TRUST_VARIABLES_MAX + 1] = {
    "SSL_CERT_FILE=" BUNDLE_LINK,
    "CURL_CA_BUNDLE=" BUNDLE_LINK,
    "GIT_SSL_CAINFO=" BUNDLE_LINK,
    "PIP_CERT=" BUNDLE_LINK,
    "REQUESTS_CA_BUNDLE=" BUNDLE_LINK,
    "AWS_CA_BUNDLE=" BUNDLE_LINK,
    "CARGO_HTTP_CAINFO=" BUNDLE_LINK,
    "NODE_EXTRA_CA_CERTS=" OWN_FILE,
    "DENO_CERT=" OWN_FILE,
};

static char *_Atomic trusted;
static bool made_folder[COUNT(FOLDERS)];

const char *const *tv_trust_variables(void)
{
    return trusted ? VARIABLES : VARIABLES + TV_TRUST_VARIABLES_MAX;
}

static bool put(const char *path, int flags, const char *certificate)
{
    TV_AUTO_FD fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC | flags, 0644);
    char last = '\n';
    const off_t size = lseek(fd, 0, SEEK_END);
    return size >= 0 && (size == 0 || pread(fd, &last, 1, size - 1) == 1) &&
           (last == '\n' || tv_fd_write(fd, "\n", 1)) &&
           tv_fd_write(fd, certificate, strlen(certificate));
}

/* Returns one that now has the certificate. */
static const char *add_to_bundles(const char *certificate)
{
    const char *first = NULL;
    for (size_t i = 0; i < COUNT(BUNDLES); i++)
        if (put(BUNDLES[i], 0, certificate) && !first)
            first = BUNDLES[i];
    if (first)
        return first;
    return put(BUNDLES[0], O_CREAT, certificate) ? BUNDLES[0] : OWN_FILE;
}

bool tv_trust_add(const char *certificate, TvFault *fault)
{
    if (trusted && strcmp(trusted, certificate) == 0)
        return true;
    if (!put(OWN_FILE, O_CREAT | O_TRUNC, certificate))
        return tv_fault(fault, errno, "cannot write " OWN_FILE);
    for (size_t i = 0; i < COUNT(FOLDERS); i++)
        made_folder[i] |= mkdir(FOLDERS[i], 0755) == 0;
    for (size_t i = 0; i < COUNT(ANCHORS); i++)
        put(ANCHORS[i], O_CREAT | O_TRUNC, certificate);
    unlink(BUNDLE_LINK);
    if (symlink(add_to_bundles(certificate), BUNDLE_LINK) < 0)
        return tv_fault(fault, errno, "cannot make " BUNDLE_LINK);
    char *former = trusted;
    trusted = strdup(certificate);
    free(former);
    return true;
}

static void remove_from(const char *path)
{
    TV_AUTO_FD fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    const off_t size = lseek(fd, 0, SEEK_END);
    char *text = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (text == MAP_FAILED)
        return;
    const size_t length = strlen(trusted);
    size_t left = (size_t)size;
    for (char *found = NULL; (found = memmem(text, left, trusted, length));) {
        left -= length;
        memmove(found, found + length, left - (size_t)(found - text));
    }
    munmap(text, (size_t)size);
    if (ftruncate(fd, (off_t)left) == 0 && left == 0)
        unlink(path);
}

/* Debian's update-ca-certificates links to an anchor, by its name and by its hash. */
static void remove_links(void)
{
    glob_t links = {0};
    glob("/etc/ssl/certs/*.[0-9]", 0, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char target[32] = {0};
        if (readlink(links.gl_pathv[i], target, sizeof target - 1) > 0 &&
            strcmp(target, "toolvm.pem") == 0)
            unlink(links.gl_pathv[i]);
    }
    globfree(&links);
    unlink("/etc/ssl/certs/toolvm.pem");
}

void tv_trust_remove(void)
{
    if (!trusted)
        return;
    remove_links();
    for (size_t i = 0; i < COUNT(ANCHORS); i++)
        unlink(ANCHORS[i]);
    for (size_t i = 0; i < COUNT(BUNDLES); i++)
        remove_from(BUNDLES[i]);
    for (size_t i = COUNT(FOLDERS); i-- > 0;)
        if (made_folder[i])
            rmdir(FOLDERS[i]);
}
