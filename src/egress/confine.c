/* A socket that the daemon hands over still belongs to the host's network, and Linux lets its
 * holder disconnect it and connect it elsewhere. So the proxy gives up every call that can. */
#include "egress/confine.h"

#include "vm/jail_filter.h"

static const char REFUSED[] =
    "connect bind listen accept accept4 sendmsg sendmmsg setsockopt ioctl socket execve execveat";

static bool add_rules(scmp_filter_ctx filter)
{
    if (!tv_filter_refuse(filter, REFUSED))
        return false;
    /* With an address and MSG_FASTOPEN, this connects too. */
    return seccomp_rule_add(filter, TV_FILTER_REFUSAL, SCMP_SYS(sendto), 1,
                            SCMP_A4(SCMP_CMP_NE, 0)) == 0;
}

bool tv_proxy_confine(GError **error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    const bool confined = filter && add_rules(filter) && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return confined || tv_fail(error, TV_ERROR_HOST, "cannot load its seccomp filter");
}
