/* Tells whether the sandbox is at work. */
#include "guest/agent.h"
#include "guest/cgroup.h"

bool tv_serve_busy(TvJob *job)
{
    tv_message_add_number(&job->result, "processes", tv_cgroup_total("pids.current", ""));
    tv_message_add_number(&job->result, "cpu_us", tv_cgroup_total("cpu.stat", "usage_usec "));
    return true;
}
