/* The daemon's side of a client's connection. */
#include "unit.h"

#include "daemon/connection.h"
#include "wire/channel.h"

#include <signal.h>
#include <sys/socket.h>

#define ROUNDS 500

static json_t *answer(G_GNUC_UNUSED const TvCall *call, G_GNUC_UNUSED GError **error)
{
    return json_object();
}

static TvStream *call_and_keep(TvChannel *channel)
{
    TvMessage *opening = tv_message_new(TV_FRAME_OPEN, 0);
    tv_message_add(&opening, "version", TV_VERSION);
    tv_message_add(&opening, "do", "exec");
    tv_message_add(&opening, "door", "mcp");
    tv_message_add(&opening, "cache", "/");
    tv_message_add(&opening, "config", "/");
    tv_message_add_number(&opening, "keep", 1);
    TvStream *stream = tv_channel_open(channel, opening);
    assert_int_equal(tv_stream_put_all(stream, TV_WAIT_FOREVER, TV_LANE_JSON, "{}", 2), TV_FLOW_OK);
    return stream;
}

static void an_answer_is_sent_before_its_connection_can_be_hung_up(void **state G_GNUC_UNUSED)
{
    for (int round = 0; round < ROUNDS; round++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
        TvConnections *all = tv_connections_new(&(TvCall){.submit = answer});
        tv_connections_add(all, ends[0]);
        TvChannel *channel = tv_channel_new(ends[1], &(TvChannelRole){0});
        TV_AUTO_STREAM stream = call_and_keep(channel);
        /* With no pause, so as to hang up at the first moment that it may. */
        while (!tv_connections_wind_down_if_idle(all, -1))
            continue;

        tv_channel_run(channel);
        assert_int_equal(tv_stream_state(stream), TV_FLOW_CLOSED);
        assert_int_equal(tv_message_number(tv_stream_result(stream), "ok", 0), 1);
        tv_channel_unref(channel);
        tv_connections_free(all);
    }
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_is_sent_before_its_connection_can_be_hung_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
