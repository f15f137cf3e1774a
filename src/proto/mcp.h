/* MCP's revisions, and what they add to a JSON-RPC message. */
#pragma once

#include "proto/jsonrpc.h"

#define TV_MCP_MESSAGE_MAX (16U << 20)

typedef struct {
    const char *version;
    bool stateless; /* no `initialize`: each request names its version */
    bool batches;
    bool null_id; /* an error whose id is unknown says "id": null, rather than nothing */
} TvMcpRevision;

/* The answer to `initialize`: the revision asked for if it has that method, else the newest that
 * has. `version` may be NULL. */
const TvMcpRevision *tv_mcp_negotiate(const char *version);

/* The versions that a request may name in its _meta. */
json_t *tv_mcp_stateless_versions(void);

/* The revision that a request names for itself, or `negotiated` when it names none. */
const TvMcpRevision *tv_mcp_revision_of(const TvRpcMessage *request,
                                        const TvMcpRevision *negotiated, json_t **fault);

json_t *tv_mcp_server_info(void);

/* These add to a result what the revision demands of each one, and of lists. */
void tv_mcp_mark_complete(const TvMcpRevision *revision, json_t *result);
void tv_mcp_mark_uncached(const TvMcpRevision *revision, json_t *result);

/* Both are JSON text like an id, or NULL. */
char *tv_mcp_progress_token(const TvRpcMessage *request);
char *tv_mcp_cancelled_id(const TvRpcMessage *notification);

/* A notification of progress, on one line. */
char *tv_mcp_progress(const char *token, int step, const char *message);
