/* Carries out one instruction of a Dockerfile in a sandbox. */
#pragma once

#include "image/context.h"
#include "image/plan.h"
#include "sandbox/sandbox.h"

typedef struct {
    TvSandbox *sandbox;
    const TvRequester *by;
    const TvContext *context;
} TvBuilder;

/* Finds the faults that need no sandbox to show. */
bool tv_build_check_step(const TvContext *context, const TvStep *step, GError **error);

bool tv_build_take_step(const TvBuilder *builder, const TvStep *step, GError **error);

/* Makes the working folder of these settings if it is missing. Fails if their user is. */
bool tv_build_make_workdir(const TvBuilder *builder, const json_t *settings, GError **error);
