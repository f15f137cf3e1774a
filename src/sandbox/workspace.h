/* A sandbox's private copy of a host folder. */
#pragma once

#include "sandbox/sandbox.h"

#define TV_WORKSPACE_PATH "/workspace"

/* Copies the grant's workspace into a new sandbox. */
bool tv_workspace_fill(TvSandbox *sandbox, const TvRequester *by, GError **error);
