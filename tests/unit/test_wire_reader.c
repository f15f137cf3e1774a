/* What a channel makes of its peer's bytes. */
#include "wire_ends.h"

#include "wire/internal.h"

/* The verdict on one frame, with stream 1 open. With `head_only` its payload never comes. */
static TvChannelEnd verdict_on(bool follower, TvFrameHead head, const void *payload, bool head_only)
{
    g_auto(End) end = end_new(follower, 0);
    if (follower)
        raw_send(&end, (TvFrameHead){TV_FRAME_OPEN, .stream = 1}, NULL);
    TV_AUTO_STREAM stream = follower ? end_accept(&end) : end_open(&end);
    if (head_only)
        tv_fd_write(end.raw, &head, sizeof head);
    else
        raw_send(&end, head, payload);
    const TvChannelEnd verdict = end_verdict(&end);
    assert_int_not_equal(tv_stream_state(stream), TV_FLOW_OK);
    return verdict;
}

#define assert_allowed(follower, ...)                                                              \
    assert_int_equal(verdict_on(follower, (TvFrameHead){__VA_ARGS__}, NULL, false), TV_END_HUNG_UP)
#define assert_refused(follower, ...)                                                              \
    assert_int_equal(verdict_on(follower, (TvFrameHead){__VA_ARGS__}, NULL, false), TV_END_GARBAGE)

static void each_type_has_its_direction(G_GNUC_UNUSED void **state)
{
    for (int type = 0; type <= UINT8_MAX; type++) {
        const bool shared = type >= TV_FRAME_DATA && type <= TV_FRAME_CLOSE;
        const bool upward = type == TV_FRAME_PONG || type == TV_FRAME_HELD;
        const bool known = type >= TV_FRAME_HELLO && type <= TV_FRAME_RELEASE;
        const TvFrameHead head = {(uint8_t)type, .stream = type == TV_FRAME_OPEN ? 2 : 1,
                                  .size = type == TV_FRAME_CREDIT ? 4 : 0};
        assert_int_equal(verdict_on(false, head, NULL, false),
                         shared || upward ? TV_END_HUNG_UP : TV_END_GARBAGE);
        assert_int_equal(verdict_on(true, head, NULL, false),
                         known && !upward ? TV_END_HUNG_UP : TV_END_GARBAGE);
    }
}

static void sizes_are_checked_at_the_head(G_GNUC_UNUSED void **state)
{
    static const TvFrameHead LARGEST[] = {
        {TV_FRAME_OPEN, .stream = 2, .size = TV_REQUEST_MAX},
        {TV_FRAME_HELLO, .stream = 1, .size = TV_REQUEST_MAX},
        {TV_FRAME_DATA, .stream = 1, .size = TV_CHUNK_MAX},
        {TV_FRAME_CONTROL, .stream = 1, .size = TV_CONTROL_MAX},
        {TV_FRAME_CLOSE, .stream = 1, .size = TV_RESULT_MAX},
        {TV_FRAME_CREDIT, .stream = 1, .size = 4},
        {TV_FRAME_PING},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(LARGEST); i++) {
        TvFrameHead head = LARGEST[i];
        assert_int_equal(verdict_on(true, head, NULL, false), TV_END_HUNG_UP);
        head.size++;
        assert_int_equal(verdict_on(true, head, NULL, true), TV_END_GARBAGE);
        head.size = UINT32_MAX;
        assert_int_equal(verdict_on(true, head, NULL, true), TV_END_GARBAGE);
    }
}

static bool hear_only_yes(const TvMessage *note, void *count)
{
    ++*(int *)count;
    return tv_message_says(note, "welcome", "yes");
}

static void a_note_needs_a_hearer_that_takes_it(G_GNUC_UNUSED void **state)
{
    static const char WELCOME[TV_NOTE_MAX + 1] = "welcome=yes";
    static const struct {
        const char *payload;
        uint32_t size;
        int heard;
        TvChannelEnd verdict;
    } CASES[] = {
        {WELCOME, TV_NOTE_MAX, 1, TV_END_HUNG_UP},
        {WELCOME, TV_NOTE_MAX + 1, 0, TV_END_GARBAGE},
        {NULL, 1, 1, TV_END_GARBAGE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        int pair[2];
        int heard = 0;
        assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), errno);
        raw_send(&(End){.raw = pair[1]}, (TvFrameHead){TV_FRAME_NOTE, .size = CASES[i].size},
                 CASES[i].payload);
        close(pair[1]);
        TvChannel *channel =
            tv_channel_new(pair[0], &(TvChannelRole){.data = &heard, .hear = hear_only_yes});
        assert_int_equal(tv_channel_run(channel), CASES[i].verdict);
        assert_int_equal(heard, CASES[i].heard);
        tv_channel_unref(channel);
    }
    assert_refused(false, TV_FRAME_NOTE);
}

static void reserved_bits_are_zero(G_GNUC_UNUSED void **state)
{
    assert_allowed(false, TV_FRAME_DATA, .stream = 1);
    assert_refused(false, TV_FRAME_DATA, .reserved = 1, .stream = 1);
}

static void a_stream_must_have_been_opened_once(G_GNUC_UNUSED void **state)
{
    assert_refused(false, TV_FRAME_DATA, .stream = 0);
    assert_refused(false, TV_FRAME_DATA, .stream = 2);
    assert_refused(true, TV_FRAME_OPEN, .stream = 1);

    g_auto(End) leader = leader_new();
    tv_stream_close(end_open(&leader), NULL);
    raw_send(&leader, (TvFrameHead){TV_FRAME_DATA, .stream = 1}, NULL);
    assert_int_equal(end_verdict(&leader), TV_END_HUNG_UP);
}

static void credit_must_have_been_earned(G_GNUC_UNUSED void **state)
{
    const TvFrameHead head = {TV_FRAME_CREDIT, .stream = 1, .size = 4};
    assert_int_equal(verdict_on(false, head, &(uint32_t){1}, false), TV_END_GARBAGE);
    assert_int_equal(verdict_on(false, head, &(uint32_t){UINT32_MAX}, false), TV_END_GARBAGE);
    assert_refused(false, TV_FRAME_CREDIT, .stream = 1, .size = 3);
}

static TvChannelEnd verdict_on_many(bool follower, TvFrameHead head, size_t count)
{
    g_auto(End) end = end_new(follower, 0);
    TV_AUTO_STREAM stream = follower ? NULL : end_open(&end);
    for (size_t i = 0; i < count; i++, head.stream += follower)
        raw_send(&end, head, NULL);
    return end_verdict(&end);
}

static void the_window_is_exact_and_counts_empty_frames(G_GNUC_UNUSED void **state)
{
    for (uint32_t size = 0; size <= TV_CHUNK_MAX; size += TV_CHUNK_MAX / 2) {
        const TvFrameHead head = {TV_FRAME_DATA, .stream = 1, .size = size};
        const size_t fitting = TV_WINDOW / (size + TV_FRAME_COST);
        assert_int_equal(verdict_on_many(false, head, fitting), TV_END_HUNG_UP);
        assert_int_equal(verdict_on_many(false, head, fitting + 1), TV_END_GARBAGE);
    }
}

static void open_streams_are_bounded(G_GNUC_UNUSED void **state)
{
    const TvFrameHead head = {TV_FRAME_OPEN, .stream = 1};
    assert_int_equal(verdict_on_many(true, head, TV_STREAMS_MAX), TV_END_HUNG_UP);
    assert_int_equal(verdict_on_many(true, head, TV_STREAMS_MAX + 1), TV_END_GARBAGE);
}

static void a_flood_of_controls_leaves_the_newest(G_GNUC_UNUSED void **state)
{
    g_auto(End) leader = leader_new();
    TV_AUTO_STREAM stream = end_open(&leader);
    for (uint32_t i = 1; i <= 1000; i++)
        raw_send(&leader, (TvFrameHead){TV_FRAME_CONTROL, .stream = 1, .size = sizeof i}, &i);
    assert_int_equal(end_verdict(&leader), TV_END_HUNG_UP);
    int kept = 0;
    uint32_t last = 0;
    for (TvMessage *control = NULL; (control = tv_stream_take_control(stream)); kept++) {
        memcpy(&last, control->bytes, sizeof last);
        tv_message_clear(&control);
    }
    assert_in_range(kept, 64, 128);
    assert_int_equal(last, 1000);
}

static void frames_survive_any_cutting(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int largest = 1; largest <= 8192; largest *= 2) {
        g_autoptr(GPtrArray) payloads =
            g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
        g_autoptr(GByteArray) wire = g_byte_array_new();
        for (int i = 0; i < 40; i++) {
            const uint32_t size = i % 3 ? (uint32_t)g_rand_int_range(random, 0, 30 + largest) : 0;
            const TvFrameHead head = {TV_FRAME_DATA, (uint8_t)i, .stream = 1, .size = size};
            g_ptr_array_add(payloads, random_bytes(random, size));
            g_byte_array_append(wire, (const uint8_t *)&head, sizeof head);
            g_byte_array_append(wire, g_bytes_get_data(payloads->pdata[i], NULL), size);
        }
        g_auto(End) leader = leader_new();
        TV_AUTO_STREAM stream = end_open(&leader);
        for (size_t at = 0, piece = 0; at < wire->len; at += piece) {
            piece = (size_t)g_rand_int_range(random, 1, largest + 1);
            piece = MIN(piece, wire->len - at);
            assert_true(tv_fd_write(leader.raw, wire->data + at, piece));
        }
        for (unsigned i = 0; i < payloads->len; i++) {
            TV_AUTO_MESSAGE data = NULL;
            assert_int_equal(tv_stream_receive(stream, PATIENTLY, &data), TV_FLOW_OK);
            g_autoptr(GBytes) payload = g_bytes_new_static(data->bytes, data->head.size);
            assert_true(g_bytes_equal(payload, payloads->pdata[i]));
            assert_int_equal(data->head.lane, i);
            assert_int_equal(data->bytes[data->head.size], '\0');
        }
    }
}

/* Frames that are nearly right get further than noise would. */
static GByteArray *plausible_garbage(GRand *random)
{
    GByteArray *wire = g_byte_array_new();
    for (int count = g_rand_int_range(random, 1, 12); count > 0; count--) {
        const bool usual = g_rand_int_range(random, 0, 4) > 0;
        const TvFrameHead head = {
            (uint8_t)(usual ? g_rand_int_range(random, TV_FRAME_DATA, TV_FRAME_CLOSE + 1)
                            : g_rand_int_range(random, TV_FRAME_HELLO, TV_FRAME_RELEASE + 1)),
            .stream = (uint32_t)g_rand_int_range(random, usual, usual ? 3 : 5),
            .size = (uint32_t)g_rand_int_range(random, 0, 3) * 4};
        g_autoptr(GBytes) payload = random_bytes(random, head.size);
        g_byte_array_append(wire, (const uint8_t *)&head, sizeof head);
        g_byte_array_append(wire, g_bytes_get_data(payload, NULL), head.size);
    }
    if (g_rand_boolean(random))
        wire->data[g_rand_int_range(random, 0, (int)wire->len)] = (uint8_t)g_rand_int(random);
    return wire;
}

static void garbage_ends_the_channel_and_every_stream(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    int verdicts[TV_END_SILENT + 1] = {0};
    for (int round = 0; round < 1000; round++) {
        const bool follower = round % 2;
        g_auto(End) end = end_new(follower, 0);
        for (uint32_t id = 1; follower && id <= 2; id++)
            raw_send(&end, (TvFrameHead){TV_FRAME_OPEN, .stream = id}, NULL);
        TV_AUTO_STREAM first = follower ? end_accept(&end) : end_open(&end);
        TV_AUTO_STREAM second = follower ? end_accept(&end) : end_open(&end);
        g_autoptr(GByteArray) wire = plausible_garbage(random);
        tv_fd_write(end.raw, wire->data, wire->len);
        verdicts[end_verdict(&end)]++;
        assert_in_range(tv_stream_await(first, PATIENTLY), TV_FLOW_CLOSED, TV_FLOW_BROKEN);
        assert_in_range(tv_stream_await(second, PATIENTLY), TV_FLOW_CLOSED, TV_FLOW_BROKEN);
    }
    assert_in_range(verdicts[TV_END_GARBAGE], 100, 900);
    assert_int_equal(verdicts[TV_END_GARBAGE] + verdicts[TV_END_HUNG_UP], 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_type_has_its_direction),
        cmocka_unit_test(sizes_are_checked_at_the_head),
        cmocka_unit_test(a_note_needs_a_hearer_that_takes_it),
        cmocka_unit_test(reserved_bits_are_zero),
        cmocka_unit_test(a_stream_must_have_been_opened_once),
        cmocka_unit_test(credit_must_have_been_earned),
        cmocka_unit_test(the_window_is_exact_and_counts_empty_frames),
        cmocka_unit_test(open_streams_are_bounded),
        cmocka_unit_test(a_flood_of_controls_leaves_the_newest),
        cmocka_unit_test(frames_survive_any_cutting),
        cmocka_unit_test(garbage_ends_the_channel_and_every_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
