/* Hears a guest's knocks, gives each a thread, and sees that each gets one answer. */
#include "sandbox/network/internal.h"

/* More than may be open, so that one too many is refused at once. */
#define WORKERS_MAX (TV_CONNECTIONS_MAX + 16)

static void connection_free(TvConnection *connection)
{
    tv_close(&connection->cancel[0]);
    tv_close(&connection->cancel[1]);
    g_free(connection->host);
    g_free(connection);
}

void tv_connection_cancel(const TvConnection *connection)
{
    shutdown(connection->cancel[1], SHUT_RDWR);
}

static void refuse(TvVm *vm, int64_t knock)
{
    TvMessage *note = tv_message_new(TV_FRAME_NOTE, 0);
    tv_message_add_number(&note, "knock", knock);
    tv_vm_tell(vm, note);
}

/* Comes before the answer, after which the guest may knock again. */
static void count_answer(TvConnection *connection)
{
    TV_LOCKED(&connection->network->lock);
    connection->network->unanswered -= !connection->answered;
    connection->answered = true;
}

TvStream *tv_connection_accept(TvConnection *connection, GError **error)
{
    count_answer(connection);
    TvMessage *request = tv_request_new("connection");
    tv_message_add_number(&request, "knock", connection->knock);
    return tv_vm_ask(connection->network->vm, request, error);
}

static void forget(TvConnection *connection)
{
    TvNetwork *network = connection->network;
    TV_LOCKED(&network->lock);
    network->connections = g_list_remove(network->connections, connection);
    network->open -= connection->counted;
}

static void work(void *data, G_GNUC_UNUSED void *shared)
{
    TvConnection *connection = data;
    if (tv_wait_check(&(TvWait){.cancel_fd = connection->cancel[0]}) == TV_FLOW_OK)
        tv_connection_serve(connection);
    forget(connection);
    count_answer(connection);
    /* The guest ignores this for a connection that it has opened. */
    refuse(connection->network->vm, connection->knock);
    connection_free(connection);
}

static bool enqueue(TvNetwork *network, TvConnection *connection)
{
    TV_LOCKED(&network->lock);
    if (network->unanswered >= TV_KNOCKS_MAX)
        return false;
    network->unanswered++;
    network->connections = g_list_prepend(network->connections, connection);
    if (!network->workers)
        network->workers = g_thread_pool_new(work, NULL, WORKERS_MAX, false, NULL);
    g_thread_pool_push(network->workers, connection, NULL);
    return true;
}

bool tv_network_hear(const TvMessage *note, void *data)
{
    TvNetwork *network = data;
    const int64_t knock = tv_message_number(note, "knock", 0);
    const int64_t port = tv_message_number(note, "port", -1);
    const char *host = tv_message_text(note, "host");
    if (knock <= 0 || port < 0 || port > UINT16_MAX || !host)
        return false;

    TvConnection *connection = g_new(TvConnection, 1);
    *connection =
        (TvConnection){network, knock, port ? tv_host_normalize(host) : NULL, .cancel = {-1, -1}};
    connection->target = (TvTarget){connection->host, (uint16_t)port};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, connection->cancel) < 0) {
        tv_notices_add(network->notices, "a connection failed: the host has too many open files");
        refuse(network->vm, knock);
        connection_free(connection);
        return true;
    }
    if (enqueue(network, connection))
        return true;
    connection_free(connection);
    return false;
}
