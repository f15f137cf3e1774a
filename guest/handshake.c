/* Plays the server's part in a TCP handshake.
 *
 * A program's SYN comes back over loopback, where the kernel ignores it and a raw socket gets a
 * copy. The program waits in connect() until the host has decided. To refuse, the agent sends a
 * reset. To accept, it takes the server's address and connects to the program: TCP treats two SYNs
 * that cross as one connection (RFC 9293, 3.5). So the guest needs no device, packet filter or
 * module, and the data passes between two plain sockets. */
#include "guest/handshake.h"

#include "wire/fault.h"

#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <string.h>

#define IP_HEAD_MAX 60
#define PROBE_AFTER_S 30
#define BURST_BYTES (4 << 20)

static int raw_4 = -1;
static int raw_6 = -1;

struct in6_addr tv_address_mapped(uint32_t address)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), htonl(address)}};
}

static bool set(int socket, int level, int option, int value)
{
    return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

static bool filter(int socket, struct sock_filter *steps, unsigned short count)
{
    const struct sock_fprog program = {count, steps};
    return setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
}

/* What a raw socket gets starts with the IP header for IPv4, and after it for IPv6. */
static bool pass_only_syn(int socket, int family)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LDX | (family == AF_INET ? BPF_B | BPF_MSH : BPF_IMM), 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, TH_SYN | TH_ACK | TH_RST),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT16_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    return filter(socket, steps, sizeof steps / sizeof *steps);
}

int tv_handshake_watch(int family)
{
    const int fd = socket(family, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_TCP);
    *(family == AF_INET ? &raw_4 : &raw_6) = fd;
    const bool ready =
        pass_only_syn(fd, family) && set(fd, SOL_SOCKET, SO_RCVBUFFORCE, BURST_BYTES) &&
        (family == AF_INET ? set(fd, IPPROTO_IP, IP_HDRINCL, 1)
                           : set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1) &&
                                 set(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, 1) &&
                                 set(fd, SOL_RAW, IPV6_CHECKSUM, offsetof(struct tcphdr, th_sum)));
    return ready ? fd : -1;
}

static TvAttempt attempt_of(struct in6_addr from, struct in6_addr to, const struct tcphdr *syn)
{
    return (TvAttempt){
        {AF_INET6, syn->th_sport, 0, from}, {AF_INET6, syn->th_dport, 0, to}, ntohl(syn->th_seq)};
}

static bool next_4(TvAttempt *attempt)
{
    struct ip ip;
    struct tcphdr tcp;
    uint8_t packet[IP_HEAD_MAX + sizeof tcp] = {0};
    if (recv(raw_4, packet, sizeof packet, 0) < (ssize_t)(sizeof ip + sizeof tcp))
        return false;
    memcpy(&ip, packet, sizeof ip);
    memcpy(&tcp, packet + (size_t)ip.ip_hl * 4, sizeof tcp);
    *attempt = attempt_of(tv_address_mapped(ntohl(ip.ip_src.s_addr)),
                          tv_address_mapped(ntohl(ip.ip_dst.s_addr)), &tcp);
    return true;
}

/* A segment over IPv6, with the program's address and, as control data, the server's. */
typedef struct {
    struct tcphdr tcp;
    struct sockaddr_in6 program;
    struct {
        struct cmsghdr head;
        struct in6_pktinfo server;
    } control;
    struct iovec bytes;
} Segment;

static struct msghdr message_for(Segment *segment)
{
    segment->bytes = (struct iovec){&segment->tcp, sizeof segment->tcp};
    return (struct msghdr){.msg_name = &segment->program,
                           .msg_namelen = sizeof segment->program,
                           .msg_iov = &segment->bytes,
                           .msg_iovlen = 1,
                           .msg_control = &segment->control,
                           .msg_controllen = sizeof segment->control};
}

static bool next_6(TvAttempt *attempt)
{
    Segment syn = {0};
    struct msghdr message = message_for(&syn);
    if (recvmsg(raw_6, &message, 0) < (ssize_t)sizeof syn.tcp)
        return false;
    *attempt = attempt_of(syn.program.sin6_addr, syn.control.server.ipi6_addr, &syn.tcp);
    return true;
}

bool tv_handshake_next(int family, TvAttempt *attempt)
{
    return family == AF_INET ? next_4(attempt) : next_6(attempt);
}

typedef struct {
    struct ip ip;
    struct tcphdr tcp;
} Packet;

/* It covers the two addresses, which end the IP header, and all that follows them. */
static uint16_t checksum(const Packet *packet)
{
    uint16_t words[(sizeof *packet - offsetof(Packet, ip.ip_src)) / 2];
    memcpy(words, (const char *)packet + offsetof(Packet, ip.ip_src), sizeof words);
    uint32_t sum = htons(IPPROTO_TCP + sizeof packet->tcp);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        sum += words[i];
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)~sum;
}

static void send_4(const TvAttempt *attempt, const struct tcphdr *tcp)
{
    const struct sockaddr_in program = {AF_INET, 0, {attempt->from.sin6_addr.s6_addr32[3]}};
    Packet packet = {{.ip_v = IPVERSION,
                      .ip_hl = sizeof packet.ip / 4,
                      .ip_ttl = IPDEFTTL,
                      .ip_p = IPPROTO_TCP,
                      .ip_src = {attempt->to.sin6_addr.s6_addr32[3]},
                      .ip_dst = program.sin_addr},
                     *tcp};
    packet.tcp.th_sum = checksum(&packet);
    sendto(raw_4, &packet, sizeof packet, 0, (const struct sockaddr *)&program, sizeof program);
}

static void send_6(const TvAttempt *attempt, const struct tcphdr *tcp)
{
    Segment segment = {*tcp,
                       {AF_INET6, .sin6_addr = attempt->from.sin6_addr},
                       {{.cmsg_len = CMSG_LEN(sizeof segment.control.server),
                         .cmsg_level = IPPROTO_IPV6,
                         .cmsg_type = IPV6_PKTINFO},
                        {attempt->to.sin6_addr}}};
    const struct msghdr message = message_for(&segment);
    sendmsg(raw_6, &message, 0);
}

void tv_handshake_refuse(const TvAttempt *attempt)
{
    const struct tcphdr reset = {.th_sport = attempt->to.sin6_port,
                                 .th_dport = attempt->from.sin6_port,
                                 .th_ack = htonl(attempt->sequence + 1),
                                 .th_off = sizeof reset / 4,
                                 .th_flags = TH_RST | TH_ACK};
    (IN6_IS_ADDR_V4MAPPED(&attempt->to.sin6_addr) ? send_4 : send_6)(attempt, &reset);
}

/* Only a socket under repair may share a port with a listener, such as the guest's own on 80. */
static bool take_address(int socket, const struct sockaddr_in6 *address)
{
    return set(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
           set(socket, IPPROTO_IPV6, IPV6_TRANSPARENT, 1) &&
           set(socket, IPPROTO_TCP, TCP_REPAIR, 1) &&
           bind(socket, (const struct sockaddr *)address, sizeof *address) == 0 &&
           set(socket, IPPROTO_TCP, TCP_REPAIR, 0) && set(socket, SOL_SOCKET, SO_REUSEADDR, 1);
}

int tv_handshake_accept(const TvAttempt *attempt)
{
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* Only a probe tells a program that has closed its socket from one that has finished sending.
     */
    if (!take_address(fd, &attempt->to) || !set(fd, SOL_SOCKET, SO_KEEPALIVE, 1) ||
        !set(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_S) ||
        connect(fd, (const struct sockaddr *)&attempt->from, sizeof attempt->from) < 0)
        tv_fd_clear(&fd);
    return fd;
}

int tv_handshake_hold_port(struct in6_addr address, uint16_t port)
{
    struct sock_filter nothing = BPF_STMT(BPF_RET | BPF_K, 0);
    const struct sockaddr_in6 place = {AF_INET6, htons(port), 0, address};
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!filter(fd, &nothing, 1) || !set(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        bind(fd, (const struct sockaddr *)&place, sizeof place) < 0 || listen(fd, 1) < 0)
        tv_fd_clear(&fd);
    return fd;
}
