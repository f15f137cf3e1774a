/* One call to the daemon. daemon/connection.h gives the exchange. */
#include "daemon/client.h"

#include "base/json.h"
#include "base/places.h"
#include "daemon/control.h"
#include "daemon/remote.h"
#include "daemon/socket.h"
#include "vm/vm.h"
#include "wire/channel.h"

#include <stdatomic.h>

/* A daemon may be leaving just as a call arrives. */
#define TRIES 5

typedef struct TvConnection {
    TvChannel *channel;
    GThread *mover;
} Connection;

struct TvClient {
    TvProgress progress;
    TvProgress warnings;
    TvWait wait;
    int64_t heartbeat_ms;
    int64_t opened_at;
    Connection *connection;
    TvSpareConnection *spare;
    TvStream *stream;
    GString *result;
    bool started;
    TvRound *round;
    GString *notification; /* the pieces so far */
};

static void hang_up(Connection *connection)
{
    if (!connection)
        return;
    tv_channel_end(connection->channel, TV_END_CLOSED);
    g_thread_join(connection->mover);
    tv_channel_unref(connection->channel);
    g_free(connection);
}

void tv_spare_connection_clear(TvSpareConnection *spare)
{
    hang_up(atomic_exchange(spare, NULL));
}

void tv_client_free(TvClient *client)
{
    const bool kept = client->spare && client->stream &&
                      tv_stream_state(client->stream) == TV_FLOW_CLOSED &&
                      tv_message_number(tv_stream_result(client->stream), "kept", 0);
    hang_up(kept ? atomic_exchange(client->spare, client->connection) : client->connection);
    tv_stream_clear(&client->stream);
    g_string_free(client->result, true);
    g_string_free(client->notification, true);
    g_free(client);
}

TvStream *tv_client_stream(const TvClient *client)
{
    return client->stream;
}

static void accept_notification(TvClient *client, const TvMessage *piece)
{
    GString *whole = g_string_append_len(client->notification, piece->bytes, piece->head.size);
    if (piece->head.size > 0)
        return;
    const TvMcpNotifier notify = client->round->peer.notify;
    const size_t params_at = MIN(strlen(whole->str) + 1, whole->len);
    notify.send(whole->str, (TvSpan){whole->str + params_at, whole->len - params_at}, notify.data);
    g_string_truncate(whole, 0);
}

void tv_client_accept(TvClient *client, const TvMessage *data)
{
    if (data->head.lane == TV_LANE_BYTES && client->round)
        accept_notification(client, data);
    if (data->head.lane == TV_LANE_JSON)
        g_string_append_len(client->result, data->bytes, data->head.size);
    if (data->head.lane != TV_LANE_NOTICE)
        return;
    client->started |= tv_message_number(data, "started", 0) != 0;
    if (tv_message_text(data, "progress") && client->progress.report)
        tv_progress(&client->progress, "%s", tv_message_text(data, "progress"));
    if (tv_message_text(data, "warning") && client->warnings.report)
        tv_progress(&client->warnings, "%s", tv_message_text(data, "warning"));
}

static TvFlow accept_next(TvClient *client)
{
    TV_AUTO_MESSAGE data = NULL;
    const TvWait wait = {.patience_ms = client->heartbeat_ms, .cancel_fd = client->wait.cancel_fd};
    const TvFlow flow = tv_stream_receive(client->stream, &wait, &data);
    if (data)
        tv_client_accept(client, data);
    if (flow != TV_FLOW_TIMED_OUT)
        return flow;
    tv_progress(&client->progress, "Still running, after %" G_GINT64_FORMAT " s",
                (tv_clock_ms() - client->opened_at) / 1000);
    return TV_FLOW_OK;
}

static void take_questions(const TvClient *client)
{
    g_autoptr(json_t) asked = tv_json_parse(client->result->str, client->result->len, NULL);
    tv_round_clear(client->round);
    client->round->questions = g_strdup(tv_json_text(asked, "questions"));
    client->round->next_sealed = g_strdup(tv_json_text(asked, "sealed"));
}

static bool check(const TvClient *client, TvFlow flow, GError **error)
{
    if (flow == TV_FLOW_OK)
        return true;
    if (flow == TV_FLOW_CANCELLED)
        return tv_fail_cancelled(error);
    if (flow != TV_FLOW_CLOSED && tv_remote_stated())
        return tv_fail(error, TV_ERROR_HOST,
                       "the connection to the server ended during the call, which may or may not "
                       "have taken effect; the server has stopped, or your token was revoked");
    if (flow != TV_FLOW_CLOSED)
        return tv_fail(error, TV_ERROR_HOST,
                       "the daemon ended during the call, which may or may not have taken effect; "
                       "list the sandboxes to see what is left");
    const TvMessage *end = tv_stream_result(client->stream);
    const char *message = tv_message_text(end, "error");
    const TvErrorCode code = tv_error_code_named(tv_message_text(end, "code"));
    /* A caller would answer this by making the image here. */
    if (code == TV_ERROR_NO_SETUP && tv_remote_stated())
        return tv_fail(error, TV_ERROR_HOST,
                       "the server has no default image yet; its operator must run `toolvm setup`");
    if (code == TV_ERROR_NEEDS_INPUT && client->round)
        take_questions(client);
    return tv_message_number(end, "ok", 0) ||
           tv_fail(error, code, "%s",
                   message ? message : "the daemon has no room for another call; try again");
}

json_t *tv_client_finish(TvClient *client, GError **error)
{
    TvFlow flow = TV_FLOW_OK;
    while (flow == TV_FLOW_OK)
        flow = accept_next(client);
    return check(client, flow, error)
               ? tv_json_parse(client->result->str, client->result->len, error)
               : NULL;
}

static int reach_daemon(bool only_if_running, GError **error)
{
    if (tv_remote_stated())
        return tv_remote_connect(tv_remote_stated(), error);
    g_autofree char *state = tv_place_state();
    for (int tries = 1;; tries++) {
        g_autoptr(GError) failure = NULL;
        const int socket = tv_socket_connect(state, NULL, &failure);
        if (socket >= 0)
            return socket;
        if (only_if_running || failure->code != TV_ERROR_ENDED) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return -1;
        }
        if (tries == TRIES)
            tv_set_error(error, TV_ERROR_HOST,
                         "the daemon does not stay up; `toolvm daemon` shows why");
        if (tries == TRIES || !tv_daemon_start(state, error))
            return -1;
    }
}

static TvMessage *opening(const TvClientRequest *request)
{
    g_autofree char *cache = tv_place_cache();
    g_autofree char *config = tv_place_config();
    g_autofree char *folder = g_get_current_dir();
    TvMessage *message = tv_request_new(request->operation);
    tv_message_add(&message, "version", TV_VERSION);
    tv_message_add(&message, "door", request->door);
    tv_message_add(&message, "role", request->role == TV_ROLE_OPERATOR ? "operator" : "agent");
    const char *tenant = request->tenant ? request->tenant : g_getenv("TOOLVM_TENANT");
    tv_message_add(&message, "tenant", tenant && *tenant ? tenant : NULL);
    if (tv_remote_stated())
        return message;
    tv_message_add(&message, "cache", cache);
    tv_message_add(&message, "config", config);
    tv_message_add(&message, "folder", folder);
    tv_message_add(&message, "context", request->context);
    if (request->spare)
        tv_message_add_number(&message, "keep", 1);
    return message;
}

static void *move_frames(void *channel)
{
    tv_channel_run(channel);
    return NULL;
}

/* A spare one may have lost its daemon. It then accepts no call, and the caller tries again. */
static Connection *take_connection(const TvClientRequest *request, GError **error)
{
    Connection *spare = request->spare ? atomic_exchange(request->spare, NULL) : NULL;
    if (spare)
        return spare;
    const int socket = reach_daemon(request->only_if_running, error);
    if (socket < 0)
        return NULL;
    Connection fresh = {tv_channel_new(socket, &(TvChannelRole){0})};
    if (fresh.channel &&
        (fresh.mover = g_thread_try_new("frames", move_frames, fresh.channel, NULL)))
        return g_memdup2(&fresh, sizeof fresh);
    tv_set_errno(error, "cannot call the daemon");
    g_clear_pointer(&fresh.channel, tv_channel_unref);
    return NULL;
}

TvClient *tv_client_adopt(const TvClientRequest *request, TvStream *stream)
{
    TvClient *client = g_new(TvClient, 1);
    *client = (TvClient){request->progress ? *request->progress : (TvProgress){0},
                         request->warnings ? *request->warnings : (TvProgress){0},
                         {.cancel_fd = request->cancel_fd},
                         request->heartbeat_ms,
                         tv_clock_ms(),
                         .spare = request->spare,
                         stream,
                         .result = g_string_new(NULL),
                         .round = request->round,
                         .notification = g_string_new(NULL)};
    return client;
}

static TvClient *open_call(const TvClientRequest *request, GError **error)
{
    Connection *connection = take_connection(request, error);
    if (!connection)
        return NULL;
    g_autoptr(TvClient) client = tv_client_adopt(request, NULL);
    client->connection = connection;
    /* Until the body is sent. */
    tv_channel_cork(connection->channel);
    if ((client->stream = tv_channel_open(connection->channel, opening(request))))
        return g_steal_pointer(&client);
    tv_set_errno(error, "cannot call the daemon");
    return NULL;
}

static TvFlow send_and_await_start(TvClient *client, const char *body)
{
    TvFlow flow =
        tv_stream_put_all(client->stream, &client->wait, TV_LANE_JSON, body, strlen(body));
    if (client->connection)
        tv_channel_uncork(client->connection->channel);
    if (flow == TV_FLOW_CANCELLED)
        return flow;
    do
        flow = accept_next(client);
    while (flow == TV_FLOW_OK && !client->started);
    return flow;
}

bool tv_client_send(TvClient *client, const json_t *body)
{
    g_autofree char *text = tv_json_dump(body);
    return send_and_await_start(client, text) == TV_FLOW_OK;
}

json_t *tv_client_describe_round(const TvRound *round)
{
    if (!round)
        return NULL;
    const TvMcpPeer *peer = &round->peer;
    return json_pack("{sO* ss* ss* sb ss* ss*}", "capabilities", peer->capabilities, "meta",
                     peer->meta, "log_level", peer->log_level, "wants_progress",
                     peer->wants_progress, "answers", round->answers, "sealed", round->sealed);
}

/* This host's variables may hold passwords, and are of no use to a server. */
static json_t *describe_call(const TvClientRequest *request, GError **error)
{
    if (!tv_remote_stated())
        return json_pack("{sO* so so* so*}", "arguments", request->arguments, "environment",
                         tv_network_environment(), "flags",
                         request->flags ? tv_grant_to_json(request->flags) : NULL, "round",
                         tv_client_describe_round(request->round));
    json_t *arguments =
        tv_remote_arguments(request->operation, request->arguments, request->flags, error);
    return arguments ? json_pack("{so so*}", "arguments", arguments, "round",
                                 tv_client_describe_round(request->round))
                     : NULL;
}

TvClient *tv_client_await_start(const TvClientRequest *request, GError **error)
{
    g_autoptr(json_t) parts = describe_call(request, error);
    if (!parts)
        return NULL;
    g_autofree char *body = tv_json_dump(parts);
    for (int tries = 1;; tries++) {
        g_autoptr(TvClient) client = open_call(request, error);
        if (!client)
            return NULL;
        const TvFlow flow = send_and_await_start(client, body);
        TV_AUTO_MESSAGE accepted = tv_stream_take_control(client->stream);
        /* A network can lose the word that the call was accepted. */
        if (flow != TV_FLOW_BROKEN || accepted || tries == TRIES || tv_remote_stated())
            return check(client, flow, error) ? g_steal_pointer(&client) : NULL;
    }
}

json_t *tv_client_call(const TvClientRequest *request, GError **error)
{
    g_autoptr(TvClient) client = tv_client_await_start(request, error);
    return client ? tv_client_finish(client, error) : NULL;
}
