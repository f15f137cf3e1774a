/* Answers the host's questions about a workspace, from which the host works out what changed. */
#include "guest/agent.h"
#include "wire/tree.h"

bool tv_serve_changes(TvJob *job)
{
    const char *path = NULL;
    if (!tv_job_text(job, "path", &path))
        return false;
    TvTreeCopy copy = {.stream = job->stream, .wait = TV_WAIT_FOREVER};
    const bool answered = tv_tree_answer(&copy, path);
    job->fault = copy.fault;
    return answered;
}
