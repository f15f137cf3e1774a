/* Answers one client's MCP messages, in any revision and over any transport. */
#include "doors/mcp/session.h"

#include "base/text.h"
#include "doors/mcp/calls.h"
#include "doors/mcp/tools.h"

#include <string.h>

#define QUOTED_NAME_MAX 128

struct TvMcpSession {
    const TvMcpBackend *backend;
    const TvMcpRevision *negotiated; /* for requests that name no revision themselves */
    TvMcpCalls *calls;
};

typedef struct {
    TvMcpSession *session;
    TvMcpExchange *exchange;
    const TvRpcMessage *message;
    const TvMcpRevision *revision;
} Request;

/* Gives a result, or a fault, or neither when the answer follows later. */
typedef json_t *Method(const Request *request, json_t **fault);

static json_t *offer(void)
{
    return json_pack("{s:{s:{}}, s:s}", "capabilities", "tools", "instructions",
                     tv_mcp_instructions);
}

static json_t *initialize(const Request *request, json_t **fault)
{
    const char *version = tv_rpc_name(request->message->params, "protocolVersion");
    if (!version) {
        *fault = tv_rpc_fault(TV_RPC_INVALID_PARAMS, "initialize needs a \"protocolVersion\"");
        return NULL;
    }
    request->session->negotiated = tv_mcp_negotiate(version);

    json_t *result = offer();
    json_object_set_new(result, "protocolVersion",
                        json_string(request->session->negotiated->version));
    json_object_set_new(result, "serverInfo", tv_mcp_server_info());
    return result;
}

static json_t *discover(const Request *request, G_GNUC_UNUSED json_t **fault)
{
    json_t *result = offer();
    json_object_set_new(result, "supportedVersions", tv_mcp_stateless_versions());
    tv_mcp_mark_uncached(request->revision, result);
    return result;
}

static json_t *ping(G_GNUC_UNUSED const Request *request, G_GNUC_UNUSED json_t **fault)
{
    return json_object();
}

static json_t *list_tools(const Request *request, json_t **fault)
{
    if (json_string_length(json_object_get(request->message->params, "cursor")) > 0) {
        *fault = tv_rpc_fault(TV_RPC_INVALID_PARAMS, "unknown cursor: the list has one page");
        return NULL;
    }
    json_t *result = json_pack("{s:o}", "tools", tv_mcp_tools_list(request->session->backend));
    tv_mcp_mark_uncached(request->revision, result);
    return result;
}

static json_t *call_tool(const Request *request, json_t **fault)
{
    const char *name = tv_rpc_name(request->message->params, "name");
    const json_t *arguments = json_object_get(request->message->params, "arguments");
    if (!name || (arguments && !json_is_object(arguments) && !json_is_null(arguments))) {
        *fault = tv_rpc_fault(TV_RPC_INVALID_PARAMS,
                              "tools/call takes a tool's \"name\" and an object of \"arguments\"");
        return NULL;
    }

    const TvOperation *operation = tv_mcp_tools_find(request->session->backend, name);
    if (!operation) {
        g_autofree char *quoted = tv_text_printable(name, QUOTED_NAME_MAX);
        *fault = tv_rpc_fault(TV_RPC_INVALID_PARAMS,
                              "unknown tool \"%s\"; tools/list names the tools", quoted);
        return NULL;
    }

    g_autoptr(GError) error = NULL;
    if (!tv_mcp_calls_start(request->session->calls, operation, request->message, request->revision,
                            request->exchange, &error))
        return tv_mcp_tool_failure(error);
    return NULL;
}

static Method *find_method(const char *name, const TvMcpRevision *revision)
{
    static const struct {
        const char *name;
        Method *method;
        bool stateless, negotiated;
    } methods[] = {
        {"tools/call", call_tool, .stateless = true, .negotiated = true},
        {"tools/list", list_tools, .stateless = true, .negotiated = true},
        {"server/discover", discover, .stateless = true},
        {"initialize", initialize, .negotiated = true},
        {"ping", ping, .negotiated = true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        if (strcmp(methods[i].name, name) == 0 &&
            (revision->stateless ? methods[i].stateless : methods[i].negotiated))
            return methods[i].method;
    }
    return NULL;
}

static json_t *dispatch(const Request *request, json_t **fault)
{
    Method *method = find_method(request->message->method, request->revision);
    if (!method) {
        g_autofree char *quoted = tv_text_printable(request->message->method, QUOTED_NAME_MAX);
        *fault = tv_rpc_fault(TV_RPC_METHOD_NOT_FOUND, "toolvm has no method \"%s\" in MCP %s",
                              quoted, request->revision->version);
    } else if (tv_mcp_exchange_is_batch(request->exchange) &&
               (method == initialize || !request->revision->batches)) {
        *fault = tv_rpc_fault(TV_RPC_INVALID_REQUEST, "this request cannot be part of a batch");
    } else if (tv_mcp_calls_contain(request->session->calls, request->message->id)) {
        *fault = tv_rpc_fault(TV_RPC_INVALID_REQUEST, "a call with this id is still under way");
    } else {
        return method(request, fault);
    }
    return NULL;
}

static void serve_request(TvMcpSession *session, const TvRpcMessage *message,
                          TvMcpExchange *exchange)
{
    g_autoptr(json_t) fault = NULL;
    const TvMcpRevision *revision = tv_mcp_revision_of(message, session->negotiated, &fault);
    const Request request = {session, exchange, message, revision};
    g_autoptr(json_t) result = revision ? dispatch(&request, &fault) : NULL;
    if (result)
        tv_mcp_exchange_answer(exchange, revision, message->id, result);
    else if (fault)
        tv_mcp_exchange_refuse(exchange, session->negotiated, message->id, fault);
}

static void serve_message(TvMcpSession *session, const TvRpcMessage *message,
                          TvMcpExchange *exchange)
{
    switch (message->kind) {
    case TV_RPC_REQUEST:
        serve_request(session, message, exchange);
        break;
    case TV_RPC_NOTIFICATION: {
        g_autofree char *id = tv_mcp_cancelled_id(message);
        if (id)
            tv_mcp_calls_withdraw(session->calls, id);
        break;
    }
    case TV_RPC_MALFORMED:
        tv_mcp_exchange_refuse(exchange, session->negotiated, message->id, message->fault);
        break;
    case TV_RPC_RESPONSE: /* toolvm asks nothing, and a response is never answered */
        break;
    }
}

static void refuse(const TvMcpSession *session, const char *id, const json_t *fault,
                   TvMcpOutlet outlet)
{
    g_autoptr(TvMcpExchange) exchange = tv_mcp_exchange_new(outlet, false);
    tv_mcp_exchange_refuse(exchange, session->negotiated, id, fault);
}

static json_t *check_batch(const TvMcpRevision *revision, size_t size)
{
    if (!revision->batches)
        return tv_rpc_fault(TV_RPC_INVALID_REQUEST,
                            "this revision of MCP has no batches; send each message by itself");
    if (size == 0 || size > TV_MCP_BATCH_MAX)
        return tv_rpc_fault(TV_RPC_INVALID_REQUEST, "a batch holds 1 to %d messages",
                            TV_MCP_BATCH_MAX);
    return NULL;
}

static void serve_batch(TvMcpSession *session, const TvRpcMessage *batch, TvMcpOutlet outlet)
{
    g_autoptr(json_t) fault = check_batch(session->negotiated, json_array_size(batch->tree));
    if (fault) {
        refuse(session, NULL, fault, outlet);
        return;
    }

    g_autoptr(TvMcpExchange) exchange = tv_mcp_exchange_new(outlet, true);
    TvSpan rest = tv_span_enter(batch->text);
    TvSpan text;
    while (tv_span_next(&rest, &text)) {
        g_autoptr(TvRpcMessage) message = tv_rpc_parse(text);
        serve_message(session, message, exchange);
    }
}

void tv_mcp_session_receive(TvMcpSession *session, TvSpan text, TvMcpOutlet outlet)
{
    g_autoptr(TvRpcMessage) message = tv_rpc_parse(text);
    if (json_is_array(message->tree)) {
        serve_batch(session, message, outlet);
        return;
    }
    g_autoptr(TvMcpExchange) exchange = tv_mcp_exchange_new(outlet, false);
    serve_message(session, message, exchange);
}

void tv_mcp_session_refuse_too_long(const TvMcpSession *session, TvSpan outline, TvMcpOutlet outlet)
{
    g_autofree char *id = tv_rpc_id(tv_span_member(outline, "id"));
    g_autoptr(json_t) fault =
        tv_rpc_fault(TV_RPC_INVALID_REQUEST,
                     "a message may be at most %u MiB long; send the data in smaller parts",
                     TV_MCP_MESSAGE_MAX >> 20);
    refuse(session, id, fault, outlet);
}

TvMcpSession *tv_mcp_session_new(const TvMcpBackend *backend)
{
    TvMcpSession *session = g_new(TvMcpSession, 1);
    *session = (TvMcpSession){backend, tv_mcp_negotiate(NULL), tv_mcp_calls_new(backend)};
    return session;
}

void tv_mcp_session_free(TvMcpSession *session)
{
    tv_mcp_calls_free(session->calls);
    g_free(session);
}
