/* The table of everything that toolvm can be asked to do. */
#pragma once

#include "gate/schema.h"

typedef struct TvCall TvCall;
typedef struct TvIntent TvIntent;

/* What an operation needs. Each includes those before it, except that an auditor is no approver. */
typedef enum {
    TV_ROLE_AGENT, /* a model; each operation open to it is an MCP tool, unless `no_tool` */
    TV_ROLE_USER,  /* any valid token, at a door that is no model's */
    TV_ROLE_APPROVER,
    TV_ROLE_AUDITOR,
    TV_ROLE_OPERATOR,
    TV_ROLE_HOST, /* no caller's role, but an operator's on the Unix socket: it reaches this host */
} TvRole;

typedef enum {
    TV_EFFECT_READ,
    TV_EFFECT_WRITE,
    TV_EFFECT_OUTWARD, /* may reach beyond toolvm */
} TvEffect;

/* Which node of a cluster takes a call. One that is made on a node's host is never sent home or
 * passed on for room, since it may bring that host's servers and folders. */
typedef enum {
    TV_VENUE_OWNER,        /* the one that has what its arguments name, or else this one */
    TV_VENUE_HOME,         /* its subject's home, where the hosted servers run */
    TV_VENUE_HOME_OR_HERE, /* the same, unless the tenant has no servers or the home is away */
    TV_VENUE_ROOM,         /* the owner; but with no sandbox named, one that has room for it */
    TV_VENUE_ROOM_RETRIED, /* the same; and if the room is gone nothing was done, so another tries
                            */
} TvVenue;

/* Both NULL-ended, in the order above. The first ends at "operator". */
extern const char *const tv_role_names[];
extern const char *const tv_effect_names[];

typedef struct {
    const char *name;
    const char *title;
    const char *description;
    TvRole role;
    TvEffect effect;
    bool destructive;
    bool idempotent;
    const TvField *arguments;
    const TvField *results;
    json_t *(*handle)(const TvCall *call, GError **error);
    /* Writes a tool's result for a model: what happened, what was cut, what to do next. */
    void (*narrate)(const json_t *result, GString *text);
    /* A check of its own, if it has one, that is part of the recorded decision. */
    bool (*permit)(const TvCall *call, GError **error);
    /* The tool that does the same, if another does: its rules hold for this one too. */
    const char *judged_as;
    /* It carries all that is below `path`, so that tool's rules cannot tell which files. They leave
     * an operator's copies alone. */
    bool copies_tree;
    /* Says what the call means to do, where its name and arguments do not. `policy check` runs it
     * too, so it reads only the call's operation, role, `by` and arguments, which may be unchecked.
     */
    void (*restate)(const TvCall *call, TvIntent *intent);
    /* The same for what takes a sandbox or the daemon's state, or can fail. It runs after that,
     * once the arguments are checked, and before anything is judged. */
    bool (*resolve)(const TvCall *call, TvIntent *intent, GError **error);
    bool no_tool; /* open to an agent's door, but never shown to a model or called by one */
    /* It looks after things, and not into them: an operator may do it to any subject's, and if it
     * only reads, so may an approver or an auditor. */
    bool manages;
    bool exempt; /* no policy can refuse or hold it */
    /* Its result is lists of what a node has, and in a cluster all nodes' are joined. */
    bool merges;
    TvVenue venue;
    bool endless; /* it lasts until it is cancelled, so a node that drains does not wait for it */
    bool quiet;   /* it passes nothing between its caller and a guest, and so no label */
    bool
        discards; /* it ends its sandbox, and so goes ahead even if that one's labels are damaged */
} TvOperation;

/* NULL-ended, in a stable order. */
const TvOperation *const *tv_operations(void);

/* NULL for an unknown name. */
const TvOperation *tv_operation_find(const char *name);

/* The two that ops/egress.c keeps out of that table. NULL-ended. */
extern const char *const tv_egress_names[];

/* Tells the reader of policies which operations a rule may name. Call it at the start. */
void tv_operations_declare(void);
