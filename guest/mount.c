/* Mounts the host's shared folders. */
#include "guest/agent.h"

bool tv_serve_mount(TvJob *job)
{
    return tv_fault(&job->fault, 0, "mount is not built yet");
}

bool tv_serve_unmount(TvJob *job)
{
    return tv_fault(&job->fault, 0, "unmount is not built yet");
}
