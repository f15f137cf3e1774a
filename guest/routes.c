/* Routes TCP and DNS for every outside address to the loopback device. All else has no route, and
 * so fails at once. */
#include "guest/routes.h"

#include "wire/fault.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/route.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>

#define LOOPBACK_DEVICE 1
#define ROUTE_IS_ANYCAST 0x00100000 /* RTF_ANYCAST, whose header clashes with the C library's */
#define TABLE 198
/* After the kernel's own tables, so that routes which a user adds come first. */
#define PRIORITY 40000
/* Between the table of local addresses and the main one. */
#define PRIORITY_6 30000

typedef struct {
    struct nlmsghdr head;
    char body[128];
} Order;

static void append(Order *order, const void *bytes, size_t size)
{
    memcpy(order->body + order->head.nlmsg_len - sizeof order->head, bytes, size);
    order->head.nlmsg_len += NLMSG_ALIGN(size);
}

static void add(Order *order, uint16_t type, const void *value, size_t size)
{
    append(order, &(struct rtattr){RTA_LENGTH(size), type}, sizeof(struct rtattr));
    append(order, value, size);
}

static Order begin(uint16_t type, const void *subject, size_t size)
{
    Order order = {{sizeof order.head, type, NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE}};
    append(&order, subject, size);
    return order;
}

static bool give(int kernel, const Order *order)
{
    struct {
        struct nlmsghdr head;
        struct nlmsgerr outcome;
    } answer;
    if (send(kernel, order, order->head.nlmsg_len, 0) < 0 ||
        recv(kernel, &answer, sizeof answer, 0) < 0)
        return false;
    errno = -answer.outcome.error;
    return errno == 0;
}

/* Resolvers that are asked for usable addresses give none to a host that has only 127.0.0.1. */
static bool add_address(int kernel)
{
    const struct ifaddrmsg address = {AF_INET, 32, .ifa_index = LOOPBACK_DEVICE};
    Order order = begin(RTM_NEWADDR, &address, sizeof address);
    add(&order, IFA_LOCAL, &(uint32_t){htonl(TV_OWN_ADDRESS)}, sizeof(uint32_t));
    return give(kernel, &order);
}

/* The kernel delivers such packets to itself. Since the route is not of the type "local", it does
 * not answer a SYN that no one listens for, and leaves that to the agent. */
static bool add_route(int kernel)
{
    const struct rtmsg route = {AF_INET, .rtm_table = TABLE, RTPROT_BOOT, RT_SCOPE_LINK,
                                RTN_UNICAST};
    Order order = begin(RTM_NEWROUTE, &route, sizeof route);
    add(&order, RTA_OIF, &(uint32_t){LOOPBACK_DEVICE}, sizeof(uint32_t));
    return give(kernel, &order);
}

static bool add_rule(int kernel, uint8_t protocol, uint16_t only_port)
{
    const struct fib_rule_hdr rule = {AF_INET, .table = TABLE, .action = FR_ACT_TO_TBL};
    const struct fib_rule_port_range ports = {only_port, only_port};
    Order order = begin(RTM_NEWRULE, &rule, sizeof rule);
    add(&order, FRA_PRIORITY, &(uint32_t){PRIORITY}, sizeof(uint32_t));
    add(&order, FRA_IP_PROTO, &protocol, sizeof protocol);
    if (only_port)
        add(&order, FRA_DPORT_RANGE, &ports, sizeof ports);
    return give(kernel, &order);
}

/* For IPv6 only an anycast route has that effect. Only this older call makes one, in the main
 * table. */
static bool add_route_6(void)
{
    TV_AUTO_FD fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct in6_rtmsg route = {.rtmsg_type = RTN_ANYCAST,
                              .rtmsg_flags = RTF_UP | ROUTE_IS_ANYCAST,
                              .rtmsg_ifindex = LOOPBACK_DEVICE};
    return ioctl(fd, SIOCADDRT, &route) == 0;
}

static bool keep_route_6_to_tcp(int kernel)
{
    const struct fib_rule_hdr rule = {AF_INET6, .action = FR_ACT_UNREACHABLE, FIB_RULE_INVERT};
    Order order = begin(RTM_NEWRULE, &rule, sizeof rule);
    add(&order, FRA_PRIORITY, &(uint32_t){PRIORITY_6}, sizeof(uint32_t));
    add(&order, FRA_IP_PROTO, &(uint8_t){IPPROTO_TCP}, sizeof(uint8_t));
    return give(kernel, &order);
}

bool tv_routes_add(void)
{
    TV_AUTO_FD kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    return add_address(kernel) && add_route(kernel) && add_rule(kernel, IPPROTO_TCP, 0) &&
           add_rule(kernel, IPPROTO_UDP, TV_DNS_PORT) && add_route_6() &&
           keep_route_6_to_tcp(kernel);
}
