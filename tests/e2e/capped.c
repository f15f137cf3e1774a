/* Takes over its cgroup as the daemon does, and runs its arguments in a jail of 32 MiB. */
#include "vm/cgroup.h"
#include "vm/jail.h"

#include <poll.h>
#include <stdio.h>

int main(G_GNUC_UNUSED int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(TvJailPlan) plan = tv_jail_plan_new();
    plan->input = dup(STDIN_FILENO);
    plan->errors = dup(STDERR_FILENO);
    plan->memory_mb = 32;
    plan->cpus = 1;
    TvJail *jail =
        tv_cgroup_adopt(&error) ? tv_jail_start(plan, (const char *const *)argv + 1, &error) : NULL;
    if (!jail) {
        fprintf(stderr, "%s\n", error->message);
        return 1;
    }
    poll(&(struct pollfd){tv_jail_exit_fd(jail), POLLIN}, 1, -1);
    return tv_jail_end(jail);
}
