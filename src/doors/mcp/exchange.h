/* The way back for whatever answers one message or batch. Any thread may use it. */
#pragma once

#include "proto/mcp.h"

/* A transport's sending side. Many threads call `send` at once, each with one line of JSON. */
typedef struct {
    void (*send)(const char *message, void *data);
    void *data;
} TvMcpOutlet;

typedef struct TvMcpExchange TvMcpExchange;

/* The responses to a batch go out as one array, when the last reference is dropped. */
TvMcpExchange *tv_mcp_exchange_new(TvMcpOutlet outlet, bool is_batch);
TvMcpExchange *tv_mcp_exchange_ref(TvMcpExchange *exchange);
void tv_mcp_exchange_unref(TvMcpExchange *exchange);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvMcpExchange, tv_mcp_exchange_unref)

bool tv_mcp_exchange_is_batch(const TvMcpExchange *exchange);

void tv_mcp_exchange_notify(const TvMcpExchange *exchange, const char *notification);
void tv_mcp_exchange_answer(TvMcpExchange *exchange, const TvMcpRevision *revision, const char *id,
                            json_t *result);
/* `id` is NULL when it is unknown. */
void tv_mcp_exchange_refuse(TvMcpExchange *exchange, const TvMcpRevision *revision, const char *id,
                            const json_t *fault);
