/* Copies an image from where it is kept, with skopeo, which checks each part against its digest. */
#include "image/fetch.h"

#include "base/file.h"
#include "base/program.h"
#include "base/text.h"
#include "image/oci.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define COMPLAINT_MAX 2000

static bool check_source(const char *source, GError **error)
{
    static const char *const TRANSPORTS[] = {
        "docker://", "oci:", "oci-archive:",        "docker-archive:", "docker-daemon:",
        "dir:",      "sif:", "containers-storage:", "ostree:",         "tarball:",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(TRANSPORTS); i++)
        if (g_str_has_prefix(source, TRANSPORTS[i]))
            return true;
    return tv_fail(error, TV_ERROR_INVALID,
                   "say what kind of source it is: docker://%s for a registry, oci:FOLDER, "
                   "oci-archive:FILE or docker-archive:FILE",
                   source);
}

/* Runs between fork and exec. skopeo unpacks some kinds of archive, hence the limit. */
static void confine(void *data)
{
    const rlim_t room = (rlim_t) * (const int64_t *)data;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, room});
    umask(022); /* the jail's user must be able to read the copy */
}

static GStrv command_line(const char *skopeo, const TvFetch *fetch, const char *bench,
                          const char *folder)
{
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();
    g_strv_builder_add_many(argv, skopeo, "--override-os", TV_OCI_OS, "--override-arch",
                            TV_OCI_ARCHITECTURE, "--tmpdir", bench, "copy", "--remove-signatures",
                            NULL);
    if (!isatty(STDERR_FILENO))
        g_strv_builder_add(argv, "--quiet");
    if (fetch->insecure)
        g_strv_builder_add(argv, "--src-tls-verify=false");
    if (fetch->cert_dir)
        g_strv_builder_add_many(argv, "--src-cert-dir", fetch->cert_dir, NULL);
    if (fetch->authfile)
        g_strv_builder_add_many(argv, "--src-authfile", fetch->authfile, NULL);
    g_autofree char *destination = g_strconcat("dir:", folder, NULL);
    g_strv_builder_add_many(argv, fetch->source, destination, NULL);
    return g_strv_builder_end(argv);
}

static const char *cure_for(const char *reason)
{
    if (strstr(reason, "x509:"))
        return "; if you trust its issuer, give --cert-dir a folder that holds it as ca.crt";
    if (strstr(reason, "HTTP response to HTTPS client"))
        return "; add --insecure to use plain HTTP";
    if (strstr(reason, "unauthorized") || strstr(reason, "denied:"))
        return "; check the name, and sign in with `skopeo login`";
    return "";
}

/* skopeo's last words are `time="..." level=fatal msg="..."`. */
static bool explain_failure(int errors, int64_t room, GError **error)
{
    char text[COMPLAINT_MAX] = {0};
    const off_t size = lseek(errors, 0, SEEK_END);
    const off_t kept = MIN(size, COMPLAINT_MAX - 1);
    if (kept <= 0 || !tv_file_read_at(errors, text, (size_t)kept, size - kept))
        return tv_fail(error, TV_ERROR_HOST, "skopeo failed, and gave no reason");
    if (strstr(text, "file too large"))
        return tv_workbench_outgrown(room, error);
    char *quoted = g_strrstr(g_strchomp(text), " msg=\"");
    if (quoted)
        text[strlen(text) - 1] = '\0';
    g_autofree char *message = quoted ? g_strcompress(strchr(quoted, '"') + 1) : g_strdup(text);
    g_autofree char *reason = tv_text_printable(g_strdelimit(message, "\n", ' '), COMPLAINT_MAX);
    return tv_fail(error, TV_ERROR_HOST, "skopeo says: %s%s", reason, cure_for(reason));
}

char *tv_image_fetch(const TvFetch *fetch, const TvWorkbench *bench, const TvProgress *progress,
                     GError **error)
{
    g_autofree char *skopeo =
        check_source(fetch->source, error) ? tv_program_find("skopeo", error) : NULL;
    g_autofd int errors = skopeo ? tv_file_anonymous(bench->path, error) : -1;
    if (errors < 0)
        return NULL;
    g_autofree char *folder = g_build_filename(bench->path, "fetched", NULL);
    g_auto(GStrv) argv = command_line(skopeo, fetch, bench->path, folder);
    tv_progress(progress, "Fetching %s", fetch->source);
    int64_t room = tv_workbench_room(bench);
    GPid pid = 0;
    if (!g_spawn_async_with_fds(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, confine, &room, &pid,
                                STDIN_FILENO, STDERR_FILENO, errors, error))
        return NULL;
    int status = -1;
    waitpid(pid, &status, 0);
    return status == 0 || explain_failure(errors, room, error) ? g_steal_pointer(&folder) : NULL;
}
