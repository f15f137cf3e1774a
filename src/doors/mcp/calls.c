/* One client's tool calls under way, each on a thread of its own. */
#include "doors/mcp/calls.h"

#include "doors/mcp/tools.h"

#include <fcntl.h>
#include <stdatomic.h>

struct TvMcpCalls {
    const TvMcpBackend *backend;
    GThreadPool *threads;
    GMutex lock;           /* never held while sending, which a slow client can stall */
    GHashTable *under_way; /* Call by key */
};

typedef struct {
    const TvOperation *operation;
    const TvMcpRevision *revision;
    TvMcpExchange *exchange;
    json_t *arguments;
    char *id;
    char *key;
    char *progress_token;
    int steps_reported;
    int cancel_fd;
    int keep_going_fd; /* the pipe's other end: closing it cancels */
    atomic_bool withdrawn;
} Call;

static void call_free(Call *call)
{
    tv_close(&call->cancel_fd);
    tv_close(&call->keep_going_fd);
    tv_mcp_exchange_unref(call->exchange);
    json_decref(call->arguments);
    g_free(call->id);
    g_free(call->key);
    g_free(call->progress_token);
    g_free(call);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Call, call_free)

static void report_progress(const char *message, void *data)
{
    Call *call = data;
    if (!call->progress_token || call->withdrawn)
        return;
    g_autofree char *notification =
        tv_mcp_progress(call->progress_token, ++call->steps_reported, message);
    tv_mcp_exchange_notify(call->exchange, notification);
}

static json_t *carry_out(const TvMcpBackend *backend, Call *call)
{
    const TvMcpCall order = {
        .operation = call->operation,
        .arguments = call->arguments,
        .cancel_fd = call->cancel_fd,
        .progress = {report_progress, call},
    };
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) outcome = backend->call(&order, backend->data, &error);
    return outcome ? tv_mcp_tool_result(call->operation, outcome) : tv_mcp_tool_failure(error);
}

static void forget(TvMcpCalls *calls, const Call *call)
{
    TV_LOCKED(&calls->lock);
    g_hash_table_remove(calls->under_way, call->key);
}

static void run_call(void *task, void *owner)
{
    TvMcpCalls *calls = owner;
    g_autoptr(Call) call = task;
    g_autoptr(json_t) result = carry_out(calls->backend, call);

    /* First, because a client that has the answer may reuse the id and the room at once. */
    forget(calls, call);
    if (!call->withdrawn)
        tv_mcp_exchange_answer(call->exchange, call->revision, call->id, result);
}

TvMcpCalls *tv_mcp_calls_new(const TvMcpBackend *backend)
{
    TvMcpCalls *calls = g_new0(TvMcpCalls, 1);
    calls->backend = backend;
    calls->threads = g_thread_pool_new(run_call, calls, TV_MCP_CALLS_MAX, false, NULL);
    calls->under_way = g_hash_table_new(g_str_hash, g_str_equal);
    g_mutex_init(&calls->lock);
    return calls;
}

static void cancel_all(TvMcpCalls *calls)
{
    TV_LOCKED(&calls->lock);
    GHashTableIter each;
    void *call = NULL;
    g_hash_table_iter_init(&each, calls->under_way);
    while (g_hash_table_iter_next(&each, NULL, &call))
        tv_close(&((Call *)call)->keep_going_fd);
}

void tv_mcp_calls_free(TvMcpCalls *calls)
{
    cancel_all(calls);
    g_thread_pool_free(calls->threads, false, true);
    g_hash_table_unref(calls->under_way);
    g_mutex_clear(&calls->lock);
    g_free(calls);
}

bool tv_mcp_calls_contain(TvMcpCalls *calls, const char *id)
{
    g_autofree char *key = tv_rpc_id_key(id);
    TV_LOCKED(&calls->lock);
    return g_hash_table_contains(calls->under_way, key);
}

static bool admit(TvMcpCalls *calls, Call *call, GError **error)
{
    TV_LOCKED(&calls->lock);
    if (g_hash_table_size(calls->under_way) >= TV_MCP_CALLS_MAX)
        return tv_fail(error, TV_ERROR_EXHAUSTED,
                       "%d calls are under way, which is the most at once; wait for one to end, "
                       "then repeat this one",
                       TV_MCP_CALLS_MAX);
    g_hash_table_insert(calls->under_way, call->key, call);
    return true;
}

bool tv_mcp_calls_start(TvMcpCalls *calls, const TvOperation *operation,
                        const TvRpcMessage *request, const TvMcpRevision *revision,
                        TvMcpExchange *exchange, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return tv_fail_errno(error, "cannot start the call");

    json_t *arguments = json_object_get(request->params, "arguments");
    Call *call = g_new(Call, 1);
    *call = (Call){
        .operation = operation,
        .revision = revision,
        .exchange = tv_mcp_exchange_ref(exchange),
        .arguments = json_is_object(arguments) ? json_incref(arguments) : json_object(),
        .id = g_strdup(request->id),
        .key = tv_rpc_id_key(request->id),
        .progress_token = tv_mcp_progress_token(request),
        .cancel_fd = ends[0],
        .keep_going_fd = ends[1],
    };
    if (!admit(calls, call, error)) {
        call_free(call);
        return false;
    }
    /* If the host refuses a new thread, the call waits for one that runs. */
    g_thread_pool_push(calls->threads, call, NULL);
    return true;
}

void tv_mcp_calls_withdraw(TvMcpCalls *calls, const char *id)
{
    g_autofree char *key = tv_rpc_id_key(id);
    TV_LOCKED(&calls->lock);
    Call *call = g_hash_table_lookup(calls->under_way, key);
    if (call) {
        call->withdrawn = true;
        tv_close(&call->keep_going_fd);
    }
}
