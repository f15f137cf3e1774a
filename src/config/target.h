/* Where a connection or a request goes, in the one form that rules are matched on. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define TV_HOST_MAX 253
#define TV_TARGET_PATH_MAX 16384
#define TV_METHOD_MAX 24

typedef enum {
    TV_SCHEME_HTTP = 1,
    TV_SCHEME_HTTPS = 2,
    TV_SCHEME_TCP = 4,
} TvScheme;

/* A connection has only a host and a port; a request has it all. */
typedef struct {
    const char *host; /* from tv_host_normalize */
    uint16_t port;
    TvScheme scheme;
    const char *method;
    const char *path; /* from tv_path_normalize */
} TvTarget;

/* Lower case, ASCII (IDNA) and without a last dot; an address as tv_address_format has it, so with
 * no brackets. NULL for what is neither a name nor an address. */
char *tv_host_normalize(const char *host);

/* localhost, 127.0.0.1 or ::1, which rules take for one host. */
bool tv_host_is_local(const char *host);

/* The path of a request, which starts with "/", without its query, needless percent-encoding and
 * dot segments. NULL for what is no path. It is this form that must go to the server. */
char *tv_path_normalize(const char *path);

/* Whether some servers would still find a ".." in a normal path, as in /a/..%2Fb and /a/..;/b. */
bool tv_path_may_climb(const char *path);

/* Upper-case letters and "-". */
bool tv_method_is_valid(const char *method);

/* "GET https://example.com/a" for a request, and "example.com:443" for a connection. */
char *tv_target_format(const TvTarget *target);
