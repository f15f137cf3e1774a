/* Tells whether the sandbox is at work. */
#include "guest/agent.h"

bool tv_serve_busy(TvJob *job)
{
    return tv_fault(&job->fault, 0, "busy is not built yet");
}
