/* The replacing of a piece of text. */
#include "scratch.h"

#include "sandbox/edit.h"

#define SEED 20260728
#define ROUNDS 20000

static char *edited(const char *text, const TvEdit *edit, GError **error)
{
    g_autoptr(GString) content = g_string_new(text);
    int64_t count = 0;
    GString *result = tv_edit_apply(content, edit, &count, error);
    return result ? g_string_free(result, false) : NULL;
}

static void other_bytes_stay_as_they_are(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) content = g_string_new_len("\xff\0a.*\0a.*", 9);
    int64_t count = 0;
    g_autoptr(GString) result = tv_edit_apply(content, &(TvEdit){".*", "\\0", true}, &count, NULL);
    assert_int_equal(count, 2);
    assert_int_equal(result->len, 9);
    assert_memory_equal(result->str, "\xff\0a\\0\0a\\0", 9);
}

static void a_place_that_is_not_the_only_one_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    assert_null(edited("", &(TvEdit){"a", "b"}, &error));
    assert_refused(error, TV_ERROR_INVALID, "not in the file");
    assert_null(edited("a a a", &(TvEdit){"a", "b"}, &error));
    assert_refused(error, TV_ERROR_INVALID, "3 times");
    assert_null(edited("}\n}\n}\n", &(TvEdit){"}\n}", "b"}, &error));
    assert_refused(error, TV_ERROR_INVALID, "2 times");
}

static void line_ends_follow_the_file(void **state G_GNUC_UNUSED)
{
    assert_owned_equal(edited("a\r\nb\r\n", &(TvEdit){"a\nb", "b\na"}, NULL), "b\r\na\r\n");
    assert_owned_equal(edited("a\r\nb\r\n", &(TvEdit){"b", "b\nc"}, NULL), "a\r\nb\r\nc\r\n");
    assert_owned_equal(edited("a\r\nb\r\n", &(TvEdit){"\r\n", "\n", true}, NULL), "a\nb\n");
    assert_owned_equal(edited("a\r\nb\nc\n", &(TvEdit){"b\nc", "c\nb"}, NULL), "a\r\nc\nb\n");
    assert_owned_equal(edited("\na\n", &(TvEdit){"a", "a\nb"}, NULL), "\na\nb\n");
}

static void the_result_has_a_limit(void **state G_GNUC_UNUSED)
{
    g_autofree char *half = g_strnfill(TV_EDIT_MAX / 2, 'x');
    g_autofree char *fits = edited("xx", &(TvEdit){"x", half, true}, NULL);
    assert_int_equal(strlen(fits), TV_EDIT_MAX);
    g_autoptr(GError) error = NULL;
    assert_null(edited(half, &(TvEdit){"x", half, true}, &error));
    assert_refused(error, TV_ERROR_INVALID, "would exceed 4 MiB");
}

static char *random_text(GRand *random, int shortest, int longest)
{
    char *text = g_strnfill((gsize)g_rand_int_range(random, shortest, longest + 1), ' ');
    for (char *at = text; *at; at++)
        *at = "ab\n"[g_rand_int_range(random, 0, 3)];
    return text;
}

static char *split_and_join(const char *text, const char *old_text, const char *new_text)
{
    g_auto(GStrv) pieces = g_strsplit(text, old_text, -1);
    return g_strjoinv(new_text, pieces);
}

static void it_agrees_with_splitting_and_joining(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *text = random_text(random, 0, 16);
        g_autofree char *old_text = random_text(random, 1, 3);
        g_autofree char *new_text = random_text(random, 0, 3);
        const TvEdit edit = {old_text, new_text, g_rand_boolean(random)};
        int places = 0;
        for (const char *at = text; *at; at++)
            places += g_str_has_prefix(at, old_text);
        g_autofree char *expected = places == 1 || (places > 1 && edit.everywhere)
                                        ? split_and_join(text, old_text, new_text)
                                        : NULL;
        g_autofree char *result = edited(text, &edit, NULL);
        assert_int_equal(g_strcmp0(result, expected), 0);
        if (!strchr(text, '\n'))
            continue;

        g_autofree char *crlf_text = split_and_join(text, "\n", "\r\n");
        g_autofree char *crlf_expected = expected ? split_and_join(expected, "\n", "\r\n") : NULL;
        g_autofree char *crlf_result = edited(crlf_text, &edit, NULL);
        assert_int_equal(g_strcmp0(crlf_result, crlf_expected), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_bytes_stay_as_they_are),
        cmocka_unit_test(a_place_that_is_not_the_only_one_is_refused),
        cmocka_unit_test(line_ends_follow_the_file),
        cmocka_unit_test(the_result_has_a_limit),
        cmocka_unit_test(it_agrees_with_splitting_and_joining),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
