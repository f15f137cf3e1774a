/* The members of a request's JSON body. One that toolvm does not know is refused, not passed over,
 * since it may ask for a protection. */
#pragma once

#include "doors/e2b/request.h"

typedef enum {
    TV_E2B_TEXT,
    TV_E2B_WHOLE,
    TV_E2B_FLAG,
    TV_E2B_TEXTS,
    TV_E2B_OBJECT,
    TV_E2B_KEEPS_MEMORY, /* a flag that must not be false */
} TvE2bKind;

/* A list of these ends with an empty one. */
typedef struct {
    const char *name;
    TvE2bKind kind;
    const char *argument; /* of the operation, that takes its value as it is; or NULL */
} TvE2bOption;

/* Checks `given`, which may be NULL, and adds to `arguments`. An unknown member that is null, false
 * or empty asks for nothing, unless it is about what to allow. False once it has answered. */
bool tv_e2b_options_take(const TvE2bRequest *request, const json_t *given, const TvE2bOption *known,
                         json_t *arguments);

/* Reads the body, and gives the arguments that it makes, with the route's first part as `sandbox`.
 * NULL once it has answered. */
json_t *tv_e2b_options_read(const TvE2bRequest *request, const TvE2bOption *known);
