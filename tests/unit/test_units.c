/* Sizes and durations. */
#include "scratch.h"

#include "base/units.h"

static int64_t size_of(const char *text)
{
    int64_t bytes = -1;
    return tv_size_parse(text, &bytes, NULL) ? bytes : -1;
}

static int64_t duration_of(const char *text)
{
    int64_t milliseconds = -1;
    return tv_duration_parse(text, &milliseconds, NULL) ? milliseconds : -1;
}

static void sizes_as_people_write_them(void **state G_GNUC_UNUSED)
{
    const char *same[] = {"512M",     "512m",  "512 MiB", "512MB",
                          " 512 mb ", "512Mi", ".5G",     "524288k"};
    for (size_t i = 0; i < G_N_ELEMENTS(same); i++)
        assert_int_equal(size_of(same[i]), 512 * TV_MIB);
    assert_int_equal(size_of("1.5G"), 1536 * TV_MIB);
    assert_int_equal(size_of("2T"), 2048 * TV_GIB);
    assert_int_equal(size_of("7 bytes"), 7);
}

static void durations_as_people_write_them(void **state G_GNUC_UNUSED)
{
    const char *same[] = {"1.5h", "1h30m", "1 hour 30 min", "90M", "5400", "5400s", "5400000ms"};
    for (size_t i = 0; i < G_N_ELEMENTS(same); i++)
        assert_int_equal(duration_of(same[i]), 5400000);
    assert_int_equal(duration_of("2 days"), 172800000);
    assert_int_equal(duration_of("0"), 0);
    assert_int_equal(duration_of("0.00001s"), 1);
}

static void what_is_unclear_is_refused(void **state G_GNUC_UNUSED)
{
    const char *sizes[] = {"", "M", "-1G", "1,5G", "1.G", "1e3M", "0x10M", "infG", "1G1M", "1 X"};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        assert_int_equal(size_of(sizes[i]), -1);
    const char *durations[] = {"", "s", "-1", "1h30", "30m1h", "1s1s", "1:30", "1 month", "nan"};
    for (size_t i = 0; i < G_N_ELEMENTS(durations); i++)
        assert_int_equal(duration_of(durations[i]), -1);
}

static void errors_say_what_to_write(void **state G_GNUC_UNUSED)
{
    GError *error = NULL;
    int64_t amount = 0;
    assert_false(tv_size_parse("512", &amount, &error));
    assert_refused(error, TV_ERROR_INVALID, "\"512\" has no unit; write a size such as 512M");
    assert_false(tv_size_parse("99999999999999999999G", &amount, &error));
    assert_refused(error, TV_ERROR_INVALID, "too large");
    g_autofree char *endless = g_strnfill(5000, '9');
    assert_false(tv_duration_parse(endless, &amount, &error));
    assert_refused(error, TV_ERROR_INVALID, "…\" is too large");
    assert_false(tv_duration_parse("\033[2J", &amount, &error));
    assert_refused(error, TV_ERROR_INVALID, "\"\\x1b[2J\" is not a duration");
}

static void amounts_are_printed_short(void **state G_GNUC_UNUSED)
{
    assert_owned_equal(tv_size_format(0), "0 B");
    assert_owned_equal(tv_size_format(512 * TV_MIB), "512 MiB");
    assert_owned_equal(tv_size_format(1536 * TV_MIB), "1.5 GiB");
    assert_owned_equal(tv_duration_format(0), "0s");
    assert_owned_equal(tv_duration_format(500), "500ms");
    assert_owned_equal(tv_duration_format(5400000), "1h30m");
}

static void what_is_printed_reads_back(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 5000; i++) {
        const int64_t amount = (int64_t)g_rand_int(random) << 12 >> g_rand_int_range(random, 0, 44);
        g_autofree char *duration = tv_duration_format(amount);
        assert_int_equal(duration_of(duration), amount);
        g_autofree char *size = tv_size_format(amount);
        assert_true(ABS(size_of(size) - amount) <= amount / 200 + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_as_people_write_them),
        cmocka_unit_test(durations_as_people_write_them),
        cmocka_unit_test(what_is_unclear_is_refused),
        cmocka_unit_test(errors_say_what_to_write),
        cmocka_unit_test(amounts_are_printed_short),
        cmocka_unit_test(what_is_printed_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
