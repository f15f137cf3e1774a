/* JSON in its canonical form (RFC 8785): the same value always gives the same bytes. */
#pragma once

#include "base/scoped.h"

void tv_canonical_append(GString *out, const json_t *value);
