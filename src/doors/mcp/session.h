/* Answers one client's MCP messages, in any revision and over any transport. */
#pragma once

#include "doors/mcp/backend.h"
#include "doors/mcp/exchange.h"

#define TV_MCP_BATCH_MAX 256

typedef struct TvMcpSession TvMcpSession;

TvMcpSession *tv_mcp_session_new(const TvMcpBackend *backend);

/* Cancels the calls under way and waits for them. No outlet is used after that. */
void tv_mcp_session_free(TvMcpSession *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvMcpSession, tv_mcp_session_free)

/* Takes one message or batch, from one thread at a time. A tool call is only started here, and
 * answers through the outlet later. */
void tv_mcp_session_receive(TvMcpSession *session, TvSpan text, TvMcpOutlet outlet);

/* Answers a message past TV_MCP_MESSAGE_MAX, of which the transport kept an outline. */
void tv_mcp_session_refuse_too_long(const TvMcpSession *session, TvSpan outline,
                                    TvMcpOutlet outlet);
