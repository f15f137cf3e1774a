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
#define BURST_BYTES (4 << 20)

static int raw = -1;

static bool set(int socket, int level, int option, int value)
{
    return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

static bool filter(int socket, struct sock_filter *steps, unsigned short count)
{
    const struct sock_fprog program = {count, steps};
    return setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
}

int tv_handshake_watch(void)
{
    struct sock_filter only_syn[] = {
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, TH_SYN | TH_ACK | TH_RST),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT16_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    raw = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_TCP);
    if (!filter(raw, only_syn, sizeof only_syn / sizeof *only_syn) ||
        !set(raw, IPPROTO_IP, IP_HDRINCL, 1) || !set(raw, SOL_SOCKET, SO_RCVBUFFORCE, BURST_BYTES))
        tv_fd_clear(&raw);
    return raw;
}

bool tv_handshake_next(TvAttempt *attempt)
{
    struct ip ip;
    struct tcphdr tcp;
    uint8_t packet[IP_HEAD_MAX + sizeof tcp] = {0};
    if (recv(raw, packet, sizeof packet, 0) < (ssize_t)(sizeof ip + sizeof tcp))
        return false;
    memcpy(&ip, packet, sizeof ip);
    memcpy(&tcp, packet + (size_t)ip.ip_hl * 4, sizeof tcp);
    *attempt = (TvAttempt){
        {AF_INET, tcp.th_sport, ip.ip_src}, {AF_INET, tcp.th_dport, ip.ip_dst}, ntohl(tcp.th_seq)};
    return true;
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

void tv_handshake_refuse(const TvAttempt *attempt)
{
    Packet reset = {
        {.ip_v = IPVERSION,
         .ip_hl = sizeof reset.ip / 4,
         .ip_ttl = IPDEFTTL,
         .ip_p = IPPROTO_TCP,
         .ip_src = attempt->to.sin_addr,
         .ip_dst = attempt->from.sin_addr},
        {.th_sport = attempt->to.sin_port,
         .th_dport = attempt->from.sin_port,
         .th_ack = htonl(attempt->sequence + 1),
         .th_off = sizeof reset.tcp / 4,
         .th_flags = TH_RST | TH_ACK},
    };
    reset.tcp.th_sum = checksum(&reset);
    sendto(raw, &reset, sizeof reset, 0, (const struct sockaddr *)&attempt->from,
           sizeof attempt->from);
}

/* Only a socket under repair may share a port with a listener, such as the guest's own on 80. */
static bool take_address(int socket, const struct sockaddr_in *address)
{
    return set(socket, IPPROTO_IP, IP_TRANSPARENT, 1) && set(socket, IPPROTO_TCP, TCP_REPAIR, 1) &&
           bind(socket, (const struct sockaddr *)address, sizeof *address) == 0 &&
           set(socket, IPPROTO_TCP, TCP_REPAIR, 0) && set(socket, SOL_SOCKET, SO_REUSEADDR, 1);
}

int tv_handshake_accept(const TvAttempt *attempt)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!take_address(fd, &attempt->to) ||
        connect(fd, (const struct sockaddr *)&attempt->from, sizeof attempt->from) < 0)
        tv_fd_clear(&fd);
    return fd;
}

int tv_handshake_hold_port(uint16_t port)
{
    struct sock_filter nothing = BPF_STMT(BPF_RET | BPF_K, 0);
    const struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!filter(fd, &nothing, 1) || !set(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 1) < 0)
        tv_fd_clear(&fd);
    return fd;
}
