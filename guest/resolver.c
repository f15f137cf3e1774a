/* The guest's name server. No query goes any further. */
#include "guest/resolver.h"

#include "guest/routes.h"
#include "wire/fault.h"

#include <ctype.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

/* The oldest name is forgotten first. Its address is not given out again for three more rounds. */
#define NAMES_MAX 16384
#define ADDRESSES 65536

#define NAME_BYTES 254
#define LABEL_MAX 63
#define HEAD_BYTES 12
#define PACKET_MAX 512

static struct {
    uint32_t address;
    char *text;
} names[NAMES_MAX];
static uint32_t names_given;

const char *tv_resolver_name(uint32_t address)
{
    return names[address % NAMES_MAX].address == address ? names[address % NAMES_MAX].text : NULL;
}

static uint32_t address_for(const char *name)
{
    const char *dot = strrchr(name, '.');
    if (strcmp(dot ? dot + 1 : name, "localhost") == 0)
        return INADDR_LOOPBACK;
    for (uint32_t i = 0; i <= names_given && i < NAMES_MAX; i++)
        if (names[i].text && strcmp(names[i].text, name) == 0)
            return names[i].address;

    const uint32_t address = TV_MADE_UP_NETWORK + ++names_given % ADDRESSES;
    free(names[address % NAMES_MAX].text);
    names[address % NAMES_MAX].text = strdup(name);
    return names[address % NAMES_MAX].address = address;
}

/* Returns where the name ends in the packet, or 0. */
static size_t read_name(const uint8_t *packet, size_t size, char name[NAME_BYTES])
{
    size_t at = HEAD_BYTES;
    size_t length = 0;
    for (; at < size && packet[at]; at += 1 + packet[at]) {
        if (packet[at] > LABEL_MAX || at + packet[at] >= size || length + packet[at] >= NAME_BYTES)
            return 0;
        for (size_t i = 1; i <= packet[at]; i++)
            name[length++] = (char)tolower(packet[at + i]);
        name[length++] = '.';
    }
    name[length ? length - 1 : 0] = '\0';
    return at + 1;
}

/* Turns a query into its answer, and returns the size of that, or 0 for none. Only a question for
 * an IPv4 address gets a record. */
static size_t answer(uint8_t packet[PACKET_MAX], size_t size)
{
    static const uint8_t ONE_QUESTION[] = {0, 1};
    static const uint8_t IPV4_QUESTION[] = {0, 1, 0, 1};
    /* The question's name, type and class; to be kept for 60 s; four bytes follow. */
    static const uint8_t RECORD[] = {0xc0, HEAD_BYTES, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4};

    char name[NAME_BYTES];
    const size_t name_end = read_name(packet, size, name);
    const size_t end = name_end + sizeof IPV4_QUESTION;
    if (!name_end || end > size || packet[2] & 0xf8 || memcmp(packet + 4, ONE_QUESTION, 2) != 0)
        return 0;
    packet[2] |= 0x84; /* a response, with authority */
    packet[3] = 0x80;  /* recursion is available, and there is no error */
    memset(packet + 6, 0, 6);
    if (!*name || memcmp(packet + name_end, IPV4_QUESTION, sizeof IPV4_QUESTION) != 0)
        return end;

    packet[7] = 1;
    const uint32_t address = htonl(address_for(name));
    memcpy(mempcpy(packet + end, RECORD, sizeof RECORD), &address, sizeof address);
    return end + sizeof RECORD + sizeof address;
}

void tv_resolver_serve(int socket)
{
    uint8_t packet[PACKET_MAX];
    struct sockaddr_in asker;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo))] = {0};
    struct iovec bytes = {packet, sizeof packet};
    struct msghdr message = {.msg_name = &asker,
                             .msg_namelen = sizeof asker,
                             .msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    const ssize_t size = recvmsg(socket, &message, 0);
    if (size < 0 || !(bytes.iov_len = answer(packet, (size_t)size)))
        return;
    /* The answer must seem to come from whichever server was asked. */
    struct in_pktinfo *route = (struct in_pktinfo *)CMSG_DATA((struct cmsghdr *)control);
    *route = (struct in_pktinfo){.ipi_spec_dst = route->ipi_addr};
    sendmsg(socket, &message, 0);
}

int tv_resolver_open(void)
{
    const struct sockaddr_in anywhere = {AF_INET, htons(TV_DNS_PORT)};
    const int on = 1;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        setsockopt(fd, IPPROTO_IP, IP_PKTINFO, &on, sizeof on) < 0 ||
        setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &on, sizeof on) < 0 ||
        bind(fd, (const struct sockaddr *)&anywhere, sizeof anywhere) < 0)
        tv_fd_clear(&fd);
    return fd;
}
