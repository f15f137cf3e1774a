/* What a call means to do: the one view of it that the policy, taint, scanning and audit judge. */
#pragma once

#include "gate/operation.h"

/* The gate fills it from the operation and its checked arguments, and owns it. The operation's
 * `restate` and `resolve` may then say more. */
struct TvIntent {
    /* "exec", "egress_request", "notes__write_file" (under `wrap` too), or for another method of a
     * hosted server, "notes__resources/read". */
    char *tool;
    json_t *arguments; /* never NULL; without the fields that are marked secret */
    /* Of a relayed request, its params as JSON. The handler must pass on this text and no other,
     * since scanning may have redacted it. NULL for toolvm's own operations. */
    char *text;
    TvEffect effect;
    char *server;      /* a hosted server's name, or NULL */
    char *method;      /* of a relayed request, or NULL */
    char *destination; /* "example.com:443" for egress; else NULL */
    bool exempt;       /* from the policy; see TvOperation */
    unsigned labels;   /* TvLabels that bear on the call; set by taint, before the decision */
};

void tv_intent_init(TvIntent *intent, const TvOperation *operation, const json_t *arguments);

/* Has the policy judge the call as that tool of toolvm's too. */
void tv_intent_judge_as(TvIntent *intent, const char *tool);

/* Applies the operation's `judged_as` and `restate`: all that needs no daemon. */
void tv_intent_restate(TvIntent *intent, const TvCall *call);

/* For an argument whose value is not known before the call runs: it is present, and no test of it
 * can be evaluated, which never allows. */
void tv_intent_leave_open(TvIntent *intent, const char *argument);

/* Makes it a request to a hosted server, with `params` (JSON text, or NULL) parsed strictly. The
 * arguments are params.arguments for tools/call, and else the params without `_meta`. */
bool tv_intent_relay(TvIntent *intent, const char *server, const char *method, const char *params,
                     GError **error);

/* Replaces a relayed request's params, as redaction does. */
bool tv_intent_rewrite(TvIntent *intent, const char *params, GError **error);

/* Parses an object or array with no duplicate key. A number that a double cannot stand for exactly
 * becomes a string of a NUL and its digits, which no condition of a policy can evaluate. */
json_t *tv_intent_parse(const char *text, GError **error);

void tv_intent_clear(TvIntent *intent);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TvIntent, tv_intent_clear)
