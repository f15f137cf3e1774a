/* Text for people to read. */
#include "scratch.h"

#include "base/text.h"

static void hex_and_times_are_spelled(void **state G_GNUC_UNUSED)
{
    char hex[7];
    tv_text_hex((const uint8_t[]){0x00, 0x9f, 0xff}, 3, hex);
    assert_string_equal(hex, "009fff");
    assert_owned_equal(tv_text_time(951782400000042, true), "2000-02-29T00:00:00.000042Z");
    assert_owned_equal(tv_text_time(999999, false), "1970-01-01T00:00:00Z");
}

static void only_what_a_terminal_obeys_is_escaped(void **state G_GNUC_UNUSED)
{
    assert_owned_equal(tv_text_printable("Zürich 東京 ✓", 99), "Zürich 東京 ✓");
    assert_owned_equal(tv_text_printable("\033[0m\r\n\x7f", 99), "\\x1b[0m\\x0d\\x0a\\x7f");
    assert_owned_equal(tv_text_printable("\xc2\x9b", 99), "\\xc2\\x9b");
    assert_owned_equal(tv_text_printable("\xe2\x80\x8b", 99), "\\xe2\\x80\\x8b");
    assert_owned_equal(tv_text_printable("\xff\xe2\x82", 99), "\\xff\\xe2\\x82");
}

static void long_text_is_cut_between_characters(void **state G_GNUC_UNUSED)
{
    assert_owned_equal(tv_text_printable("abc", 3), "abc");
    assert_owned_equal(tv_text_printable("abcd", 3), "abc…");
    assert_owned_equal(tv_text_printable("ééé", 3), "éé…");
}

static void any_bytes_become_printable(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(8);
    for (int i = 0; i < 3000; i++) {
        char bytes[33] = {0};
        for (size_t j = 0; j < sizeof bytes - 1; j++)
            bytes[j] = (char)g_rand_int_range(random, 1, 256);
        g_autofree char *text = tv_text_printable(bytes, 24);
        assert_true(g_utf8_validate(text, -1, NULL));
        assert_false(g_regex_match_simple("\\p{Cc}|\\p{Cf}", text, 0, 0));
    }
}

static void the_nearest_word_is_found(void **state G_GNUC_UNUSED)
{
    const char *const known[] = {"image", "memory", "cpus", "copy", NULL};
    assert_string_equal(tv_text_nearest("memroy", known), "memory");
    assert_string_equal(tv_text_nearest("CPU", known), "cpus");
    g_autofree char *endless = g_strnfill(100000, 'm');
    assert_string_equal(tv_text_nearest(endless, known), "memory");
    assert_null(tv_text_nearest("cpu", known + 4));
}

static void base64_is_read_whole_or_not_at_all(void **state G_GNUC_UNUSED)
{
    size_t size = 0;
    for (const char *const *text = (const char *[]){"+/+/+w==", "-_-_-w", NULL}; *text; text++) {
        g_autofree uint8_t *bytes = tv_text_from_base64(*text, &size);
        assert_int_equal(size, 4);
        assert_memory_equal(bytes, "\xfb\xff\xbf\xfb", 4);
    }
    g_autofree uint8_t *nothing = tv_text_from_base64("", &size);
    assert_true(nothing && size == 0);
    for (const char *const *text = (const char *[]){"A", "AA.A", "AA==AA", NULL}; *text; text++)
        assert_null(tv_text_from_base64(*text, &size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hex_and_times_are_spelled),
        cmocka_unit_test(only_what_a_terminal_obeys_is_escaped),
        cmocka_unit_test(long_text_is_cut_between_characters),
        cmocka_unit_test(any_bytes_become_printable),
        cmocka_unit_test(the_nearest_word_is_found),
        cmocka_unit_test(base64_is_read_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
