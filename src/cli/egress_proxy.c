/* toolvm egress-proxy: what the daemon runs in a jail for each sandbox that uses the network. */
#include "cli/cli.h"
#include "egress/link.h"
#include "egress/proxy.h"

int tv_cli_egress_proxy(int argc, char **argv)
{
    static const TvUsage USAGE = {
        TV_PROXY_VERB,
        "Carries the connections that arrive on the socket that is its stdin. toolvm runs this "
        "itself."};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&USAGE, argc, argv, &status);
    if (!operands)
        return status;
    g_autoptr(GError) error = NULL;
    /* OpenSSL's clean-up at exit would pull it from under the threads that still run. */
    _exit(tv_proxy_run(STDIN_FILENO, &error) ? 0 : tv_cli_fail(error));
}
