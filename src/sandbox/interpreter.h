/* Code for a sandbox's lasting interpreters. */
#pragma once

#include "sandbox/sandbox.h"

#define TV_CODE_MAX (512 * 1024)

typedef struct {
    const char *language;
    const char *code;
    int64_t timeout_ms; /* 0 for none */
    bool reset;         /* starts a new interpreter first */
} TvCode;

/* Returns {stdout, stderr, result, error, timed_out, omitted_bytes, variables_lost, images,
 * image_count, omitted_images, exit_code?}. An error in the code is a result. */
json_t *tv_interpreter_run(TvSandbox *sandbox, const TvRequester *by, const TvCode *code,
                           GError **error);
