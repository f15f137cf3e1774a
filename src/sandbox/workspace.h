/* A sandbox's private copy of a host folder. */
#pragma once

#include "sandbox/sandbox.h"
#include "workspace/apply.h"

#define TV_WORKSPACE_PATH "/workspace"

/* Copies the grant's workspace into a new sandbox. */
bool tv_workspace_fill(TvSandbox *sandbox, const TvRequester *by, GError **error);

/* What differs from the baseline, at and under `paths` (NULL-ended; none for everything). */
TvChanges *tv_workspace_changes(TvSandbox *sandbox, const TvRequester *by, const char *const *paths,
                                GError **error);

/* Keeps other applies of this sandbox out for as long as the descriptor is open. Take it before
 * asking for the changes. */
int tv_workspace_claim(TvSandbox *sandbox, GError **error);

/* As tv_changes_apply. What is then in the folder no longer counts as a change. */
bool tv_workspace_apply(TvSandbox *sandbox, const TvRequester *by, TvChanges *changes,
                        TvApplyMode mode, GError **error);
