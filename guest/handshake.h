/* Plays the server's part in the TCP handshake of a program that connects to the outside. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* A program's SYN. An IPv4 address is held as ::ffff:a.b.c.d. */
typedef struct {
    struct sockaddr_in6 from, to;
    uint32_t sequence;
} TvAttempt;

/* Takes an address in host order. */
struct in6_addr tv_address_mapped(uint32_t address);

/* Returns a socket that is readable when there is a SYN of that family, or -1 with errno set. */
int tv_handshake_watch(int family);

/* The next SYN, to any address, the guest's own too. */
bool tv_handshake_next(int family, TvAttempt *attempt);

/* The program's connect() fails with ECONNREFUSED. */
void tv_handshake_refuse(const TvAttempt *attempt);

/* The program's connect() succeeds. Returns the other end, or -1 with errno set. */
int tv_handshake_accept(const TvAttempt *attempt);

/* Holds a port of a loopback address, where the kernel then leaves each SYN unanswered, for as long
 * as the returned socket is open. -1 with errno set. */
int tv_handshake_hold_port(struct in6_addr address, uint16_t port);
