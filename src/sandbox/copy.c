/* Copies from the host into a sandbox. */
#include "sandbox/copy.h"

#include "sandbox/errand.h"
#include "wire/tree.h"

static void warn(const char *path, const char *what, void *by)
{
    tv_progress(((const TvRequester *)by)->warnings, "%s: %s", path, what);
}

TvMessage *tv_copy_in_request(const TvSandbox *sandbox, const char *path, const char *name,
                              const char *user)
{
    TvMessage *request = tv_request_new("copy_in");
    tv_message_add(&request, "path", path);
    tv_message_add(&request, "name", name);
    tv_message_add(&request, "user", user ? user : tv_sandbox_makeup(sandbox)->user);
    return request;
}

bool tv_copy_in(TvSandbox *sandbox, const TvRequester *by, const char *host, const char *guest,
                const char *user, GError **error)
{
    char name[NAME_MAX + 1] = ".";
    if (!g_file_test(host, G_FILE_TEST_IS_DIR))
        tv_tree_name(host, name);
    g_auto(TvErrand) errand = {0};
    if (!tv_errand_begin(&errand, sandbox, by, tv_copy_in_request(sandbox, guest, name, user),
                         error))
        return false;
    TvTreeCopy copy = {errand.stream, &errand.wait, warn, .data = (void *)by};
    if (tv_tree_send(&copy, host))
        return tv_errand_finish(&errand, error);
    return copy.fault.flow == TV_FLOW_OK ? tv_fail(error, TV_ERROR_INVALID, "%s", copy.fault.text)
                                         : tv_errand_check(&errand, copy.fault.flow, error);
}
