/* Plays the server's part in the TCP handshake of a program that connects to the outside. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* A program's SYN. */
typedef struct {
    struct sockaddr_in from, to;
    uint32_t sequence;
} TvAttempt;

/* Returns a socket that is readable when there is a SYN, or -1 with errno set. */
int tv_handshake_watch(void);

/* The next SYN, to any address, the guest's own too. */
bool tv_handshake_next(TvAttempt *attempt);

/* The program's connect() fails with ECONNREFUSED. */
void tv_handshake_refuse(const TvAttempt *attempt);

/* The program's connect() succeeds. Returns the other end, or -1 with errno set. */
int tv_handshake_accept(const TvAttempt *attempt);

/* Holds a port of 127.0.0.1, where the kernel then leaves each SYN unanswered, for as long as the
 * returned socket is open. -1 with errno set. */
int tv_handshake_hold_port(uint16_t port);
