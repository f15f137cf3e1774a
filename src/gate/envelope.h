/* What the audit log says of a call: the same bytes whenever the same thing happens. */
#pragma once

#include "gate/call.h"

/* `refusal` is NULL for a call that is allowed. */
json_t *tv_envelope_decision(const TvCall *call, const GError *refusal);

/* One of `result` and `failure` is NULL. */
json_t *tv_envelope_outcome(const TvCall *call, const json_t *result, const GError *failure);
