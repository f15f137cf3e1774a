/* Works out all that a Dockerfile will do, so that a mistake in it shows before a VM starts. */
#pragma once

#include "image/dockerfile.h"
#include "image/image.h"

#define TV_PLAN_ENV_BYTES_MAX (128 * TV_KIB)

typedef struct {
    const TvInstruction *instruction;
    json_t *settings; /* {env, user, workdir}, once the instruction has taken effect */
    GStrv words;      /* RUN's argv, or COPY's sources */
    char *target;     /* COPY's, absolute, with a final slash if it must be a folder */
    char *owner;      /* COPY's */
} TvStep;

typedef struct {
    GPtrArray *steps; /* of TvStep */
    json_t *settings; /* of the new image */
} TvPlan;

/* The plan borrows the Dockerfile's instructions. */
TvPlan *tv_plan_new(const TvDockerfile *dockerfile, const TvImage *base, GError **error);

void tv_plan_free(TvPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvPlan, tv_plan_free)
