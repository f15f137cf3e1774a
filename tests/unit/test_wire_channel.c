/* A channel's life: its end, its patience, the hold before a save, and the greeting after. */
#include "wire_ends.h"

static void the_first_reason_stands(G_GNUC_UNUSED void **state)
{
    g_auto(End) leader = leader_new();
    TV_AUTO_STREAM stream = end_open(&leader);
    tv_channel_end(leader.channel, TV_END_SILENT);
    tv_channel_end(leader.channel, TV_END_CLOSED);
    assert_int_equal(end_await(&leader), TV_END_SILENT);
    assert_int_equal(tv_stream_await(stream, PATIENTLY), TV_FLOW_BROKEN);
    TV_AUTO_STREAM late = end_open(&leader);
    assert_int_equal(tv_stream_state(late), TV_FLOW_BROKEN);
}

static void last_words_outlive_a_hang_up(G_GNUC_UNUSED void **state)
{
    g_auto(End) leader = leader_new();
    TV_AUTO_STREAM stream = end_open(&leader);
    raw_send(&leader, (TvFrameHead){TV_FRAME_DATA, .stream = 1, .size = 3}, "bye");
    raw_send(&leader, (TvFrameHead){TV_FRAME_CLOSE, .stream = 1, .size = 4}, "ok=1");
    tv_fd_clear(&leader.raw);
    assert_int_equal(end_await(&leader), TV_END_HUNG_UP);
    assert_receives(stream, "bye");
    assert_int_equal(tv_stream_await(stream, PATIENTLY), TV_FLOW_CLOSED);
    assert_int_equal(tv_message_number(tv_stream_result(stream), "ok", 0), 1);
}

static void requests_are_bounded(G_GNUC_UNUSED void **state)
{
    g_auto(End) leader = leader_new();
    g_auto(End) follower = follower_of(&leader);
    assert_null(tv_channel_open(leader.channel, tv_message_new(TV_FRAME_OPEN, TV_REQUEST_MAX + 1)));
    assert_int_equal(errno, E2BIG);

    g_autoptr(GPtrArray) streams = g_ptr_array_new_with_free_func(drop_stream);
    while (streams->len < TV_STREAMS_MAX)
        g_ptr_array_add(streams, end_open(&leader));
    assert_null(tv_channel_open(leader.channel, tv_message_new(TV_FRAME_OPEN, 0)));
    assert_int_equal(errno, EMFILE);
    assert_int_equal(tv_channel_hold(leader.channel, PATIENTLY), TV_FLOW_OK);
    g_ptr_array_remove_index(streams, 0);
    g_ptr_array_add(streams, end_open(&leader));
}

static void a_peer_that_falls_silent_is_given_up(G_GNUC_UNUSED void **state)
{
    g_auto(End) leader = end_new(false, 200);
    TV_AUTO_STREAM stream = end_open(&leader);
    assert_int_equal(raw_receive(&leader).type, TV_FRAME_OPEN);
    for (int answered = 0; answered < 15; answered++) {
        raw_send(&leader, (TvFrameHead){TV_FRAME_PONG}, NULL);
        assert_int_equal(raw_receive(&leader).type, TV_FRAME_PING);
    }
    assert_int_equal(tv_stream_state(stream), TV_FLOW_OK);
    assert_int_equal(tv_stream_await(stream, PATIENTLY), TV_FLOW_BROKEN);
    assert_int_equal(end_await(&leader), TV_END_SILENT);
}

static void an_idle_channel_is_quiet(G_GNUC_UNUSED void **state)
{
    g_auto(End) leader = end_new(false, 10);
    raw_send(&leader, (TvFrameHead){TV_FRAME_PONG}, NULL);
    assert_int_equal(poll(&(struct pollfd){leader.raw, POLLIN}, 1, 100), 0);
    assert_int_equal(end_verdict(&leader), TV_END_HUNG_UP);
}

static void a_peer_that_never_reads_is_given_up(G_GNUC_UNUSED void **state)
{
    g_auto(End) leader = leader_new();
    TV_AUTO_STREAM stream = end_open(&leader);
    for (int i = 0; i < 200000 && tv_stream_state(stream) == TV_FLOW_OK; i++)
        tv_stream_send(stream, tv_message_new(TV_FRAME_CONTROL, 0));
    assert_int_equal(tv_stream_state(stream), TV_FLOW_BROKEN);
    assert_int_equal(end_await(&leader), TV_END_SILENT);
}

static bool has_written(const End *end)
{
    return poll(&(struct pollfd){end->raw, POLLIN}, 1, 0) > 0;
}

/* No thread runs this channel, so all that is written is the sender's doing. */
static void a_cork_gathers_only_what_is_small(G_GNUC_UNUSED void **state)
{
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    g_autofd int raw = sockets[1];
    End leader = {.channel = tv_channel_new(sockets[0], &(TvChannelRole){0}), .raw = raw};
    tv_channel_cork(leader.channel);
    TV_AUTO_STREAM stream = end_open(&leader);
    for (int i = 0; i < 9; i++)
        tv_stream_send(stream, tv_message_new(TV_FRAME_CONTROL, 0));
    assert_false(has_written(&leader));
    tv_channel_uncork(leader.channel);
    assert_int_equal(raw_receive(&leader).type, TV_FRAME_OPEN);
    for (int i = 0; i < 9; i++)
        assert_int_equal(raw_receive(&leader).type, TV_FRAME_CONTROL);

    tv_channel_cork(leader.channel);
    g_autofree char *zeros = g_malloc0(TV_CHUNK_MAX);
    tv_stream_send(stream, tv_message_data(TV_LANE_STDIN, zeros, TV_CHUNK_MAX));
    assert_true(has_written(&leader));
    tv_channel_unref(leader.channel);
}

static void a_hold_stills_both_directions_and_loses_nothing(G_GNUC_UNUSED void **state)
{
    g_auto(End) leader = leader_new();
    g_auto(End) follower = follower_of(&leader);
    TV_AUTO_STREAM near = end_open(&leader);
    TV_AUTO_STREAM far = end_accept(&follower);
    for (int round = 0; round < 3; round++) {
        put_text(far, "before");
        assert_int_equal(tv_channel_hold(leader.channel, PATIENTLY), TV_FLOW_OK);
        put_text(near, "down");
        put_text(far, "up");
        assert_receives(near, "before");
        TV_AUTO_MESSAGE early = NULL;
        assert_int_equal(tv_stream_receive(near, BRIEFLY, &early), TV_FLOW_TIMED_OUT);
        assert_int_equal(tv_stream_receive(far, BRIEFLY, &early), TV_FLOW_TIMED_OUT);
        tv_channel_release(leader.channel);
        assert_receives(near, "up");
        assert_receives(far, "down");
    }
}

static void a_hold_has_a_deadline(G_GNUC_UNUSED void **state)
{
    g_auto(End) leader = leader_new();
    assert_int_equal(tv_channel_hold(leader.channel, BRIEFLY), TV_FLOW_TIMED_OUT);
}

static void a_greeting_starts_a_held_follower_afresh(G_GNUC_UNUSED void **state)
{
    g_auto(End) follower = follower_new();
    raw_send(&follower, (TvFrameHead){TV_FRAME_OPEN, .stream = 7}, NULL);
    TV_AUTO_STREAM old = end_accept(&follower);
    raw_send(&follower, (TvFrameHead){TV_FRAME_HOLD, .stream = 8}, NULL);
    assert_int_equal(raw_receive(&follower).type, TV_FRAME_HELD);
    put_text(old, "for the leader that is gone");

    raw_send(&follower, (TvFrameHead){TV_FRAME_HELLO, .stream = 1}, NULL);
    TvStream *hello = end_accept(&follower);
    assert_int_equal(tv_stream_state(old), TV_FLOW_BROKEN);
    tv_stream_clear(&old);
    tv_stream_close(hello, NULL);
    const TvFrameHead first = raw_receive(&follower);
    assert_int_equal(first.type, TV_FRAME_CLOSE);
    assert_int_equal(first.stream, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_reason_stands),
        cmocka_unit_test(last_words_outlive_a_hang_up),
        cmocka_unit_test(requests_are_bounded),
        cmocka_unit_test(a_peer_that_falls_silent_is_given_up),
        cmocka_unit_test(an_idle_channel_is_quiet),
        cmocka_unit_test(a_peer_that_never_reads_is_given_up),
        cmocka_unit_test(a_cork_gathers_only_what_is_small),
        cmocka_unit_test(a_hold_stills_both_directions_and_loses_nothing),
        cmocka_unit_test(a_hold_has_a_deadline),
        cmocka_unit_test(a_greeting_starts_a_held_follower_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
