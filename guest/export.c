/* Sends the guest's files to the host, to make an image. */
#include "guest/agent.h"

bool tv_serve_export(TvJob *job)
{
    return tv_fault(&job->fault, 0, "export is not built yet");
}
