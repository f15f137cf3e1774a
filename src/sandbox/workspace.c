/* A sandbox's private copy of a host folder. */
#include "sandbox/workspace.h"

bool tv_workspace_fill(G_GNUC_UNUSED TvSandbox *sandbox, G_GNUC_UNUSED const TvRequester *by,
                       GError **error)
{
    return tv_fail(error, TV_ERROR_INVALID, "workspaces are not built yet");
}
