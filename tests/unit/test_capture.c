/* The start and the end of output of any length. */
#include "scratch.h"

#include "sandbox/capture.h"

#define SEED 20260728
#define ROUNDS 200

static void short_output_is_kept_whole(void **state G_GNUC_UNUSED)
{
    g_auto(TvCapture) capture = {0};
    int64_t omitted = 0;
    g_autoptr(json_t) nothing = tv_capture_text(&capture, &omitted);
    assert_json(nothing, "''");

    tv_capture_add(&capture, "a\0\xc3", 3);
    tv_capture_add(&capture, "\xa9\xff", 2);
    g_autoptr(json_t) text = tv_capture_text(&capture, &omitted);
    assert_json(text, "'a\\u0000é\\ufffd'");
    assert_int_equal(omitted, 0);
}

static void the_cut_starts_one_byte_past_the_limit(void **state G_GNUC_UNUSED)
{
    g_autofree char *full = g_strnfill(TV_CAPTURE_MAX, 'x');
    g_auto(TvCapture) capture = {0};
    int64_t omitted = 10;
    tv_capture_add(&capture, full, TV_CAPTURE_MAX);
    g_autoptr(json_t) whole = tv_capture_text(&capture, &omitted);
    assert_string_equal(json_string_value(whole), full);

    tv_capture_add(&capture, "y", 1);
    g_autoptr(json_t) cut = tv_capture_text(&capture, &omitted);
    assert_contains(json_string_value(cut), "x\n[... 1 bytes omitted ...]\nx");
    assert_true(g_str_has_suffix(json_string_value(cut), "xy"));
    assert_int_equal(omitted, 11);
}

static void only_an_unfinished_character_is_left_out(void **state G_GNUC_UNUSED)
{
    static const size_t WHOLE[] = {0, 1, 1, 3, 3, 3, 6, 6, 6, 6, 10};
    for (size_t size = 0; size < G_N_ELEMENTS(WHOLE); size++)
        assert_int_equal(tv_whole_characters("aé東😀", size), WHOLE[size]);
    assert_int_equal(tv_whole_characters("\x80\x80\x80\x80\x80", 5), 5);
    assert_int_equal(tv_whole_characters("a\xff", 2), 2);
}

static GString *random_text(GRand *random)
{
    static const char *const CHARACTERS[] = {"a", "b", "é", "東", "😀"};
    GString *text = g_string_new(NULL);
    const size_t size = TV_CAPTURE_MAX + (size_t)g_rand_int_range(random, 1, 3 * TV_CAPTURE_MAX);
    while (text->len < size)
        g_string_append(text, CHARACTERS[g_rand_int_range(random, 0, G_N_ELEMENTS(CHARACTERS))]);
    return text;
}

static void what_is_kept_and_what_is_counted_add_up(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(GString) output = random_text(random);
        g_auto(TvCapture) capture = {0};
        for (size_t done = 0, piece = 0; done < output->len; done += piece) {
            piece = (size_t)g_rand_int_range(random, 0, 1 << g_rand_int_range(random, 1, 18));
            piece = MIN(piece, output->len - done);
            tv_capture_add(&capture, output->str + done, piece);
        }

        int64_t omitted = 0;
        g_autoptr(json_t) text = tv_capture_text(&capture, &omitted);
        g_autofree char *mark =
            g_strdup_printf("\n[... %" G_GINT64_FORMAT " bytes omitted ...]\n", omitted);
        g_auto(GStrv) ends = g_strsplit(json_string_value(text), mark, -1);
        assert_int_equal(g_strv_length(ends), 2);
        assert_true(g_str_has_prefix(output->str, ends[0]));
        assert_true(g_str_has_suffix(output->str, ends[1]));
        assert_int_equal(strlen(ends[0]) + (size_t)omitted + strlen(ends[1]), output->len);
        for (int i = 0; i < 2; i++)
            assert_in_range(strlen(ends[i]), TV_CAPTURE_MAX / 2 - 3, TV_CAPTURE_MAX / 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_output_is_kept_whole),
        cmocka_unit_test(the_cut_starts_one_byte_past_the_limit),
        cmocka_unit_test(only_an_unfinished_character_is_left_out),
        cmocka_unit_test(what_is_kept_and_what_is_counted_add_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
