/* Writes into a new sandbox the mirrors that no variable can carry: apt has none for them, and a
 * shell drops those of npm's scopes, for their names. */
#pragma once

#include "sandbox/sandbox.h"

/* Does nothing unless a preset is granted for which the host has such a mirror. */
bool tv_guest_mirrors_write(TvSandbox *sandbox, const TvRequester *by, GError **error);
