/* Streams between two real ends: fields, order, flow control, waits, and the relay to a socket. */
#include "wire_ends.h"

#include "wire/internal.h"
#include "wire/relay.h"

#define BOTH_ENDS                                                                                  \
    g_auto(End) leader = leader_new();                                                             \
    g_auto(End) follower = follower_of(&leader);                                                   \
    TV_AUTO_STREAM near = end_open(&leader);                                                       \
    TV_AUTO_STREAM far = end_accept(&follower)

static void fields_are_found_by_their_whole_key(G_GNUC_UNUSED void **state)
{
    static const char FIELDS[] = "args=no\0arg=a=b\0junk\0\0arg=\0n=-5\0big=99999999999999999999\0"
                                 "odd=1x\0arg=unended";
    TV_AUTO_MESSAGE message = tv_message_data(TV_LANE_ENTRY, FIELDS, sizeof FIELDS - 1);
    const char *value = NULL;
    for (const char *const *expected = (const char *[]){"a=b", "", "unended", NULL}; *expected;)
        assert_string_equal(value = tv_message_next(message, "arg", value), *expected++);
    assert_null(tv_message_next(message, "arg", value));
    assert_null(tv_message_text(message, "junk"));
    assert_int_equal(tv_message_number(message, "n", 7), -5);
    assert_int_equal(tv_message_number(message, "big", 7), 7);
    assert_int_equal(tv_message_number(message, "odd", 7), 7);
}

static void fields_stay_within_any_payload(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    int found = 0;
    for (int round = 0; round < 5000; round++) {
        TV_AUTO_MESSAGE message =
            tv_message_new(TV_FRAME_CLOSE, (size_t)g_rand_int_range(random, 0, 24));
        for (size_t i = 0; i < message->head.size; i++)
            message->bytes[i] = "k=1"[g_rand_int_range(random, 0, 4)];
        for (const char *value = NULL; (value = tv_message_next(message, "k", value)); found++)
            assert_in_range(value + strlen(value) - message->bytes, 2, message->head.size);
    }
    assert_true(found > 100);
}

static void the_result_follows_the_data(G_GNUC_UNUSED void **state)
{
    BOTH_ENDS;
    put_text(far, "one");
    put_text(far, "two");
    TvMessage *result = tv_message_new(TV_FRAME_CLOSE, 0);
    tv_message_add(&result, "exit_code", "3");
    tv_stream_close(g_steal_pointer(&far), result);
    assert_receives(near, "one");
    assert_receives(near, "two");
    assert_int_equal(tv_stream_await(near, PATIENTLY), TV_FLOW_CLOSED);
    assert_true(tv_message_says(tv_stream_result(near), "exit_code", "3"));
    assert_int_equal(tv_stream_put(near, PATIENTLY, tv_message_data(TV_LANE_STDIN, NULL, 0)),
                     TV_FLOW_CLOSED);
}

static void a_stalled_stream_stalls_nothing_else(G_GNUC_UNUSED void **state)
{
    BOTH_ENDS;
    static const char CHUNK[TV_CHUNK_MAX];
    for (size_t i = 0; i < TV_WINDOW / (TV_CHUNK_MAX + TV_FRAME_COST); i++)
        assert_int_equal(tv_stream_put(near, PATIENTLY, tv_message_data(0, CHUNK, sizeof CHUNK)),
                         TV_FLOW_OK);
    assert_int_equal(tv_stream_put(near, BRIEFLY, tv_message_data(0, "x", 1)), TV_FLOW_TIMED_OUT);

    tv_stream_send(near, tv_message_new(TV_FRAME_CONTROL, 0));
    TV_AUTO_STREAM other_near = end_open(&leader);
    TV_AUTO_STREAM other_far = end_accept(&follower);
    put_text(other_near, "still moving");
    assert_receives(other_far, "still moving");
    TV_AUTO_MESSAGE control = tv_stream_take_control(far);
    assert_non_null(control);

    assert_int_equal(tv_stream_await(far, BRIEFLY), TV_FLOW_TIMED_OUT);
    put_text(near, "moving again");
    assert_receives(far, "moving again");
}

static void a_wait_ends_by_deadline_or_cancellation(G_GNUC_UNUSED void **state)
{
    BOTH_ENDS;
    int cancel[2];
    assert_return_code(pipe(cancel), errno);
    TV_AUTO_FD cancel_fd = cancel[0];
    TvWait wait = {.patience_ms = 10, .cancel_fd = cancel_fd};
    assert_int_equal(tv_stream_await(near, &wait), TV_FLOW_TIMED_OUT);
    close(cancel[1]);
    wait.patience_ms = 0;
    assert_int_equal(tv_stream_await(near, &wait), TV_FLOW_CANCELLED);

    /* Data that is ready does not put a deadline off. */
    put_text(far, "late");
    tv_stream_clear(&far);
    while (tv_stream_state(near) == TV_FLOW_OK)
        g_usleep(100);
    wait = (TvWait){.deadline_ms = tv_clock_ms(), .cancel_fd = -1};
    assert_int_equal(tv_stream_await(near, &wait), TV_FLOW_TIMED_OUT);
    assert_receives(near, "late");
}

typedef struct {
    TvStream *stream;
    int socket;
    GBytes *bytes;
} Task;

static void *send_all(void *data)
{
    const Task *task = data;
    size_t size = 0;
    const void *bytes = g_bytes_get_data(task->bytes, &size);
    if (task->stream)
        return GINT_TO_POINTER(tv_stream_put_all(task->stream, PATIENTLY, 0, bytes, size));
    return GINT_TO_POINTER(!tv_fd_write(task->socket, bytes, size) ||
                           shutdown(task->socket, SHUT_WR) < 0);
}

/* From the stream, or else from the socket, up to the end. */
static GBytes *receive_all(TvStream *stream, int socket)
{
    GByteArray *bytes = g_byte_array_new();
    for (bool more = true; more;) {
        TV_AUTO_MESSAGE data = stream ? NULL : tv_message_read(0, socket);
        if (stream)
            assert_int_equal(tv_stream_receive(stream, PATIENTLY, &data), TV_FLOW_OK);
        assert_non_null(data);
        g_byte_array_append(bytes, (const uint8_t *)data->bytes, data->head.size);
        more = data->head.size > 0;
    }
    return g_byte_array_free_to_bytes(bytes);
}

static void streams_at_once_arrive_whole_across_holds(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    g_auto(End) leader = leader_new();
    g_auto(End) follower = follower_of(&leader);
    Task tasks[6];
    TvStream *receivers[G_N_ELEMENTS(tasks)];
    GThread *senders[G_N_ELEMENTS(tasks)];
    for (size_t i = 0; i < G_N_ELEMENTS(tasks); i++) {
        TvStream *ends[2] = {end_open(&leader)};
        ends[1] = end_accept(&follower);
        const size_t size = (size_t)g_rand_int_range(random, 0, 4 * TV_WINDOW);
        tasks[i] = (Task){ends[i % 2], -1, random_bytes(random, size)};
        receivers[i] = ends[1 - i % 2];
        senders[i] = g_thread_new("sender", send_all, &tasks[i]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(tasks); i++) {
        assert_int_equal(tv_channel_hold(leader.channel, PATIENTLY), TV_FLOW_OK);
        tv_channel_release(leader.channel);
        g_autoptr(GBytes) received = receive_all(receivers[i], -1);
        assert_true(g_bytes_equal(received, tasks[i].bytes));
        assert_null(g_thread_join(senders[i]));
        drop_stream(tasks[i].stream);
        drop_stream(receivers[i]);
        g_bytes_unref(tasks[i].bytes);
    }
}

static void *run_relay(void *data)
{
    Task *task = data;
    tv_relay(task->stream, task->socket, PATIENTLY);
    tv_stream_clear(&task->stream);
    tv_fd_clear(&task->socket);
    return NULL;
}

/* Returns the socket's other end. */
static int start_relay(Task *task, TvStream **stream, GThread **thread)
{
    int pair[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), errno);
    *task = (Task){g_steal_pointer(stream), pair[0]};
    *thread = g_thread_new("relay", run_relay, task);
    return pair[1];
}

static void a_relay_answers_after_one_direction_has_ended(G_GNUC_UNUSED void **state)
{
    BOTH_ENDS;
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    Task relays[2];
    GThread *threads[2];
    TV_AUTO_FD client = start_relay(&relays[0], &near, &threads[0]);
    TV_AUTO_FD server = start_relay(&relays[1], &far, &threads[1]);
    const int sockets[] = {client, server};
    for (int from = 0; from < 2; from++) {
        g_autoptr(GBytes) sent = random_bytes(random, 5 * TV_WINDOW + 1);
        Task task = {NULL, sockets[from], sent};
        GThread *sender = g_thread_new("sender", send_all, &task);
        g_autoptr(GBytes) received = receive_all(NULL, sockets[1 - from]);
        assert_true(g_bytes_equal(received, sent));
        assert_null(g_thread_join(sender));
    }
    g_thread_join(threads[0]);
    g_thread_join(threads[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_found_by_their_whole_key),
        cmocka_unit_test(fields_stay_within_any_payload),
        cmocka_unit_test(the_result_follows_the_data),
        cmocka_unit_test(a_stalled_stream_stalls_nothing_else),
        cmocka_unit_test(a_wait_ends_by_deadline_or_cancellation),
        cmocka_unit_test(streams_at_once_arrive_whole_across_holds),
        cmocka_unit_test(a_relay_answers_after_one_direction_has_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
