/* The live host folders of one running VM. */
#include "sandbox/mounts.h"

bool tv_mounts_attach(G_GNUC_UNUSED TvVm *vm, const GPtrArray *wanted,
                      G_GNUC_UNUSED const char *user, G_GNUC_UNUSED bool restored,
                      G_GNUC_UNUSED const TvRequester *by, G_GNUC_UNUSED TvMounts **mounts,
                      GError **error)
{
    return wanted->len == 0 || tv_fail(error, TV_ERROR_INVALID, "mounts are not built yet");
}

bool tv_mounts_in_use(G_GNUC_UNUSED TvMounts *mounts)
{
    return false;
}

void tv_mounts_free(G_GNUC_UNUSED TvMounts *mounts)
{
}
