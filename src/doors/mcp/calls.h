/* One client's tool calls under way, each on a thread of its own. */
#pragma once

#include "doors/mcp/backend.h"
#include "doors/mcp/exchange.h"

#define TV_MCP_CALLS_MAX 64

typedef struct TvMcpCalls TvMcpCalls;

TvMcpCalls *tv_mcp_calls_new(const TvMcpBackend *backend);

/* Cancels the calls that are left, and waits until each has answered. */
void tv_mcp_calls_free(TvMcpCalls *calls);

bool tv_mcp_calls_contain(TvMcpCalls *calls, const char *id);

/* The call answers through the exchange when it ends. Its id must not be under way. */
bool tv_mcp_calls_start(TvMcpCalls *calls, const TvOperation *operation,
                        const TvRpcMessage *request, const TvMcpRevision *revision,
                        TvMcpExchange *exchange, GError **error);

/* Cancels a call for its client, who then hears no more of it. An unknown id is ignored. */
void tv_mcp_calls_withdraw(TvMcpCalls *calls, const char *id);
