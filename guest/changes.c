/* Reports what changed in a workspace. */
#include "guest/agent.h"

bool tv_serve_changes(TvJob *job)
{
    return tv_fault(&job->fault, 0, "changes is not built yet");
}
