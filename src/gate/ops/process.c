/* Background processes. */
#include "gate/ops/ops.h"

const TvOperation tv_process_operations[] = {{0}};

json_t *tv_exec_in_background(G_GNUC_UNUSED const TvCall *call,
                              G_GNUC_UNUSED const TvCommand *command, GError **error)
{
    tv_set_error(error, TV_ERROR_INVALID, "background processes are not built yet");
    return NULL;
}

void tv_narrate_background(G_GNUC_UNUSED const json_t *result, G_GNUC_UNUSED GString *text)
{
}
