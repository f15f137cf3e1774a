/* Keeps a secret that a guest knows out of what is recorded of its traffic. */
#pragma once

#include "base/scoped.h"

/* Puts [NAME] in place of the value, in any case and however it is percent-encoded. */
void tv_conceal(GString *text, const char *value, const char *name);
