/* The daemon's side of its clients. One thread moves a connection's frames, and one runs its call.
 */
#include "daemon/connection.h"

#include "base/json.h"
#include "doors/visit.h"
#include "gate/caller.h"
#include "wire/channel.h"

#include <sys/socket.h>

#define GRACE_US (2 * G_TIME_SPAN_SECOND)
#define REMOTE_BODY_PATIENCE_MS 60000
#define REMOTE_VALUES_MAX 65536
#define TEXT_MAX 8192

struct TvConnections {
    TvCall blank;
    GThreadPool *movers;
    GThreadPool *callers;
    GMutex lock;
    GCond changed;
    GList *open;
    int64_t used_at;
    bool leaving;
    bool approvals_only;
    const TvCall *remote_agent;              /* NULL on the Unix socket, and the link */
    bool (*takes)(const TvMessage *opening); /* NULL but on the link */
};

typedef struct {
    TvConnections *all;
    int socket; /* the channel's */
    TvChannel *channel;
    TvStream *stream;
    int workers;
    bool resting; /* kept for another call, which has not come yet */
    bool listens; /* for another node: a call with no end, which must not hold up this one's */
} Connection;

static void add_text(TvMessage **message, const char *key, const char *text)
{
    g_autofree char *start = g_strndup(text, MIN(strlen(text), TEXT_MAX));
    tv_message_add(message, key, start);
}

static void notify(const Connection *connection, const char *key, const char *text)
{
    TvMessage *notice = tv_message_data(TV_LANE_NOTICE, NULL, 0);
    add_text(&notice, key, text);
    tv_stream_put(connection->stream, TV_WAIT_FOREVER, notice);
}

static void report_progress(const char *message, void *connection)
{
    notify(connection, "progress", message);
}

static void report_warning(const char *message, void *connection)
{
    notify(connection, "warning", message);
}

static void pass_notification(const char *method, TvSpan params, void *connection)
{
    g_autoptr(GString) whole = g_string_new_len(method, (gssize)strlen(method) + 1);
    g_string_append_len(whole, params.bytes, (gssize)params.size);
    tv_stream_put_all(((const Connection *)connection)->stream, TV_WAIT_FOREVER, TV_LANE_BYTES,
                      whole->str, whole->len);
}

static void send_json(TvStream *stream, const json_t *value)
{
    g_autofree char *text = tv_json_dump(value);
    tv_stream_put_all(stream, TV_WAIT_FOREVER, TV_LANE_JSON, text, strlen(text));
}

static json_t *submit_round(Connection *connection, TvCall call, const json_t *given,
                            GError **error)
{
    g_auto(TvRound) round = {
        {json_object_get(given, "capabilities"),
         tv_json_text(given, "meta"),
         tv_json_text(given, "log_level"),
         tv_json_flag(given, "wants_progress"),
         {pass_notification, connection}},
        tv_json_text(given, "answers"),
        tv_json_text(given, "sealed"),
    };
    call.round = &round;
    json_t *result = call.submit(&call, error);
    if (!result && round.next_sealed) {
        g_autoptr(json_t) asked =
            json_pack("{ss* ss}", "questions", round.questions, "sealed", round.next_sealed);
        send_json(connection->stream, asked);
    }
    return result;
}

/* A parsed value takes some fifty times the bytes of its shortest text. */
static bool check_values(const GString *body, GError **error)
{
    return tv_span_count_values((TvSpan){body->str, body->len}) <= REMOTE_VALUES_MAX ||
           tv_fail(error, TV_ERROR_INVALID,
                   "the arguments hold over %d values; put large data in a file",
                   REMOTE_VALUES_MAX);
}

static json_t *receive_body(TvStream *stream, bool is_remote, GError **error)
{
    const size_t limit = is_remote ? TV_REMOTE_CALL_BYTES_MAX : TV_CALL_BYTES_MAX;
    const TvWait wait = {is_remote ? tv_clock_ms() + REMOTE_BODY_PATIENCE_MS : 0, .cancel_fd = -1};
    g_autoptr(GString) body = g_string_new(NULL);
    while (body->len <= limit) {
        TV_AUTO_MESSAGE piece = NULL;
        if (tv_stream_receive(stream, &wait, &piece) != TV_FLOW_OK) {
            tv_set_cancelled(error);
            return NULL;
        }
        if (piece->head.size == 0)
            return !is_remote || check_values(body, error)
                       ? tv_json_parse(body->str, body->len, error)
                       : NULL;
        g_string_append_len(body, piece->bytes, piece->head.size);
    }
    tv_set_error(error, TV_ERROR_INVALID, "the arguments exceed %zu MiB; put large data in a file",
                 limit >> 20);
    return NULL;
}

static bool read_request(const TvMessage *request, TvCall *call, GError **error)
{
    if (!tv_message_says(request, "version", TV_VERSION))
        return tv_fail(error, TV_ERROR_CONFLICT,
                       "the running daemon is toolvm " TV_VERSION ", and this client is of another "
                       "version; run `toolvm stop`, which pauses the sandboxes, and restart any "
                       "MCP client that uses toolvm");
    call->operation = tv_operation_find(tv_message_text(request, "do"));
    call->door = tv_message_text(request, "door");
    call->role = tv_message_says(request, "role", "operator") ? TV_ROLE_OPERATOR : TV_ROLE_AGENT;
    call->by.cache = tv_message_text(request, "cache");
    call->by.config_path = tv_message_text(request, "config");
    call->by.context = tv_message_text(request, "context");
    call->by.folder = tv_message_text(request, "folder");
    return (call->operation && call->door && call->by.cache && call->by.config_path) ||
           tv_fail(error, TV_ERROR_INVALID,
                   "the daemon does not know this call; run `toolvm stop`, and try again");
}

/* Who calls is known from the token. The client can only give up its roles. */
static bool read_remote_request(const TvConnections *all, const TvMessage *request, TvCall *call,
                                GError **error)
{
    if (!tv_message_says(request, "role", "operator"))
        *call = *all->remote_agent;
    call->operation = tv_operation_find(tv_message_text(request, "do"));
    if (!tv_message_says(request, "version", TV_VERSION) || !call->operation)
        return tv_fail(error, TV_ERROR_CONFLICT,
                       "the server is toolvm " TV_VERSION ", and this client is of another "
                       "version; install that one");
    return !all->approvals_only || call->operation->role == TV_ROLE_APPROVER ||
           tv_fail(error, TV_ERROR_CONFLICT, TV_VISIT_DRAINING);
}

static bool read_link_request(const TvConnections *all, const TvMessage *request, TvCall *call,
                              GError **error)
{
    call->operation = tv_operation_find(tv_message_text(request, "do"));
    if (!tv_message_says(request, "version", TV_VERSION) || !call->operation)
        return tv_fail(
            error, TV_ERROR_CONFLICT,
            "the node that has this runs toolvm " TV_VERSION
            ", and the one that was called another version; try again once all have the same");
    return all->takes(request) || tv_fail(error, TV_ERROR_AWAY, "this is not this node's to do");
}

static bool read_any_request(const TvConnections *all, const TvMessage *request, TvCall *call,
                             GError **error)
{
    if (all->takes)
        return read_link_request(all, request, call, error);
    return all->remote_agent ? read_remote_request(all, request, call, error)
                             : read_request(request, call, error);
}

static json_t *answer(Connection *connection, GError **error)
{
    TvCall call = connection->all->blank;
    const bool is_remote = connection->all->remote_agent;
    const TvMessage *request = tv_stream_request(connection->stream);
    if (!read_any_request(connection->all, request, &call, error))
        return NULL;
    call.stream = connection->stream;
    call.in_tenant = tv_message_text(request, "tenant");
    tv_stream_send(call.stream, tv_message_new(TV_FRAME_CONTROL, 0));
    g_autoptr(json_t) body = receive_body(call.stream, is_remote, error);
    g_autoptr(TvGrant) flags =
        body ? tv_grant_parse(is_remote ? NULL : json_object_get(body, "flags"), "/", error) : NULL;
    const bool is_link = connection->all->takes;
    if (!flags || (is_link && !tv_caller_take(&call, json_object_get(body, "caller"), error)))
        return NULL;
    if (is_link && !tv_message_number(request, "streams", 0))
        call.stream = NULL;
    call.arguments = json_object_get(body, "arguments");
    call.by.flags = flags;
    if (!is_remote && !is_link)
        call.by.environment = json_object_get(body, "environment");
    call.by.progress = &(TvProgress){report_progress, connection};
    call.by.warnings = &(TvProgress){report_warning, connection};
    call.by.cancel_fd = connection->socket;
    const json_t *round = json_object_get(body, "round");
    return round ? submit_round(connection, call, round, error) : call.submit(&call, error);
}

/* The last of its threads frees it. */
static void leave(Connection *connection)
{
    if (!g_atomic_int_dec_and_test(&connection->workers))
        return;
    TvConnections *all = connection->all;
    TV_LOCKED(&all->lock);
    all->open = g_list_remove(all->open, connection);
    if (!connection->resting)
        all->used_at = tv_clock_ms();
    g_cond_signal(&all->changed);
    tv_channel_unref(connection->channel);
    g_free(connection);
}

/* All under the lock, since the next call or a hang-up may follow at once. */
static void end_call(Connection *connection, TvMessage *end)
{
    TvConnections *all = connection->all;
    TvStream *stream = connection->stream;
    TV_LOCKED(&all->lock);
    /* A remote call is admitted, and counted against its tenant, by its connection. */
    if (!all->leaving && !all->remote_agent &&
        tv_message_number(tv_stream_request(stream), "keep", 0)) {
        tv_message_add_number(&end, "kept", 1);
        connection->resting = true;
        connection->stream = NULL;
        all->used_at = tv_clock_ms();
    }
    tv_stream_close(stream, end);
    tv_channel_uncork(connection->channel);
}

static void run_call(void *data, G_GNUC_UNUSED void *shared)
{
    Connection *connection = data;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) result = answer(connection, &error);
    TvMessage *end = tv_message_new(TV_FRAME_CLOSE, 0);
    tv_channel_cork(connection->channel);
    if (result) {
        send_json(connection->stream, result);
        tv_message_add_number(&end, "ok", 1);
    } else {
        tv_message_add(&end, "code", tv_error_name(error));
        add_text(&end, "error", error->message);
    }
    end_call(connection, end);
    leave(connection);
}

static bool is_endless(const TvMessage *request)
{
    const TvOperation *operation = tv_operation_find(tv_message_text(request, "do"));
    return operation && operation->endless;
}

static void start_call(TvStream *stream, void *data)
{
    Connection *connection = data;
    TV_LOCKED(&connection->all->lock);
    /* One that has been hung up must not run the call, which its client will send again. */
    if (connection->stream || (connection->resting && connection->all->leaving)) {
        tv_stream_close(stream, NULL);
        return;
    }
    connection->stream = stream;
    connection->resting = false;
    connection->listens = connection->all->takes && is_endless(tv_stream_request(stream));
    if (connection->listens && connection->all->leaving)
        shutdown(connection->socket, SHUT_RDWR);
    g_atomic_int_inc(&connection->workers);
    g_thread_pool_push(connection->all->callers, connection, NULL);
}

static void move_frames(void *data, G_GNUC_UNUSED void *shared)
{
    Connection *connection = data;
    tv_channel_run(connection->channel);
    shutdown(connection->socket, SHUT_RDWR);
    leave(connection);
}

void tv_connections_add(TvConnections *all, int socket)
{
    g_autofree Connection *connection = g_new(Connection, 1);
    *connection = (Connection){all, socket, .workers = 1};
    if (!(connection->channel = tv_channel_new(socket, &(TvChannelRole){start_call, connection})))
        return;
    TV_LOCKED(&all->lock);
    all->open = g_list_prepend(all->open, connection);
    g_thread_pool_push(all->movers, g_steal_pointer(&connection), NULL);
}

TvConnections *tv_connections_new_remote(const TvCall *as_user, const TvCall *as_agent,
                                         bool draining)
{
    TvConnections *all = tv_connections_new(as_user);
    all->remote_agent = as_agent;
    all->approvals_only = draining;
    /* None is kept, so that each call shows its token and counts against its rate. */
    all->leaving = true;
    return all;
}

TvConnections *tv_connections_new_link(const TvCall *blank, bool (*takes)(const TvMessage *opening))
{
    TvConnections *all = tv_connections_new(blank);
    all->takes = takes;
    return all;
}

TvConnections *tv_connections_new(const TvCall *blank)
{
    TvConnections *all = g_new(TvConnections, 1);
    *all = (TvConnections){*blank, g_thread_pool_new(move_frames, NULL, -1, false, NULL),
                           g_thread_pool_new(run_call, NULL, -1, false, NULL),
                           .used_at = tv_clock_ms()};
    g_mutex_init(&all->lock);
    g_cond_init(&all->changed);
    return all;
}

static void keep_no_more(TvConnections *all)
{
    all->leaving = true;
    for (const GList *link = all->open; link; link = link->next) {
        const Connection *connection = link->data;
        if (connection->resting || connection->listens)
            shutdown(connection->socket, SHUT_RDWR);
    }
}

void tv_connections_wind_down(TvConnections *all)
{
    TV_LOCKED(&all->lock);
    keep_no_more(all);
}

bool tv_connections_wind_down_if_idle(TvConnections *all, int64_t idle_ms)
{
    TV_LOCKED(&all->lock);
    for (const GList *link = all->open; link; link = link->next)
        if (!((const Connection *)link->data)->resting)
            return false;
    if (tv_clock_ms() - all->used_at <= idle_ms)
        return false;
    keep_no_more(all);
    return true;
}

void tv_connections_free(TvConnections *all)
{
    const int64_t deadline = g_get_monotonic_time() + GRACE_US;
    g_mutex_lock(&all->lock);
    while (all->open && g_cond_wait_until(&all->changed, &all->lock, deadline))
        continue;
    for (const GList *link = all->open; link; link = link->next)
        shutdown(((const Connection *)link->data)->socket, SHUT_RDWR);
    while (all->open)
        g_cond_wait(&all->changed, &all->lock);
    g_mutex_unlock(&all->lock);
    g_thread_pool_free(all->movers, false, true);
    g_thread_pool_free(all->callers, false, true);
    g_mutex_clear(&all->lock);
    g_cond_clear(&all->changed);
    g_free(all);
}
