/* The only way in: it checks a call, records the decision, runs it, and records the outcome. */
#pragma once

#include "gate/audit.h"
#include "gate/call.h"

typedef struct {
    TvAudit *audit;
    TvSandboxes *sandboxes;
} TvGate;

/* `call` holds the arguments as the caller sent them. Thread-safe. */
json_t *tv_gate_call(const TvGate *gate, const TvCall *call, GError **error);
