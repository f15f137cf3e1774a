/* Builds an image by carrying out a Dockerfile in a sandbox of its own. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct {
    const char *name; /* that the image gets */
    const char *dockerfile;
    size_t dockerfile_size;
    const char *context; /* the host's folder that COPY reads */
    /* Hears of the sandbox once it runs. */
    void (*started)(TvSandbox *sandbox, const void *data);
    const void *data;
} TvBuild;

/* Returns the catalog's record. Each step, and each line that it prints, is progress. Of the
 * requester's grant only the limits, rules and placeholders apply, so that nothing else of the host
 * ends up in the image. */
json_t *tv_build_image(TvSandboxes *all, const TvRequester *by, const TvBuild *build,
                       GError **error);
