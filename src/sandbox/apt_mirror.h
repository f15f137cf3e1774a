/* Points a new sandbox's apt at the host's Debian mirrors. npm and pip need only variables, but
 * apt has none for this, and sudo would drop them. */
#pragma once

#include "sandbox/sandbox.h"

/* Does nothing unless @apt is granted and the host has a mirror. */
bool tv_apt_mirror_use(TvSandbox *sandbox, const TvRequester *by, GError **error);
