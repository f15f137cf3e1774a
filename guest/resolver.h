/* Answers every name with a made-up address, and remembers which. One thread uses it. */
#pragma once

#include <stdint.h>

/* A socket that gets the queries for any name server, or -1 with errno set. */
int tv_resolver_open(void);

/* Answers one query. */
void tv_resolver_serve(int socket);

/* The name that was given this address, which is in host order; or NULL. */
const char *tv_resolver_name(uint32_t address);
