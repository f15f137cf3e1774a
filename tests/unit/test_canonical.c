/* Canonical JSON, against the test vectors of RFC 8785. */
#include "scratch.h"

#include <math.h>

#include "base/canonical.h"

static char *canonical(json_t *owned)
{
    g_autoptr(json_t) value = owned;
    assert_non_null(value);
    GString *out = g_string_new(NULL);
    tv_canonical_append(out, value);
    return g_string_free(out, false);
}

static double from_bits(uint64_t bits)
{
    double number = 0;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static void the_example_of_section_3_2_2(void **state G_GNUC_UNUSED)
{
    const char *input =
        "{\"numbers\": [333333333.33333329, 1E30, 4.50, 2e-3, 0.000000000000000000000000001],"
        "\"string\": \"\\u20ac$\\u000F\\u000aA'\\u0042\\u0022\\u005c\\\\\\\"\\/\","
        "\"literals\": [null, true, false]}";
    assert_owned_equal(canonical(json_loads(input, 0, NULL)),
                       "{\"literals\":[null,true,false],"
                       "\"numbers\":[333333333.3333333,1e+30,4.5,0.002,1e-27],"
                       "\"string\":\"€$\\u000f\\nA'B\\\"\\\\\\\\\\\"/\"}");
}

static void the_order_of_section_3_2_3(void **state G_GNUC_UNUSED)
{
    assert_owned_equal(canonical(json_of("{'\\u20ac':5,'\\r':1,'\\ufb33':7,'1':2,"
                                         "'\\ud83d\\ude00':6,'\\u0080':3,'\\u00f6':4}")),
                       "{\"\\r\":1,\"1\":2,\"\xc2\x80\":3,\"\u00f6\":4,\"\u20ac\":5,"
                       "\"\U0001f600\":6,\"\xef\xac\xb3\":7}");
}

static void the_numbers_of_appendix_b(void **state G_GNUC_UNUSED)
{
    static const struct {
        uint64_t bits;
        const char *text;
    } VECTORS[] = {
        {0x0000000000000000, "0"},
        {0x8000000000000000, "0"},
        {0x0000000000000001, "5e-324"},
        {0x8000000000000001, "-5e-324"},
        {0x7fefffffffffffff, "1.7976931348623157e+308"},
        {0xffefffffffffffff, "-1.7976931348623157e+308"},
        {0x4340000000000000, "9007199254740992"},
        {0xc340000000000000, "-9007199254740992"},
        {0x4430000000000000, "295147905179352830000"},
        {0x44b52d02c7e14af5, "9.999999999999997e+22"},
        {0x44b52d02c7e14af6, "1e+23"},
        {0x44b52d02c7e14af7, "1.0000000000000001e+23"},
        {0x444b1ae4d6e2ef4e, "999999999999999700000"},
        {0x444b1ae4d6e2ef4f, "999999999999999900000"},
        {0x444b1ae4d6e2ef50, "1e+21"},
        {0x3eb0c6f7a0b5ed8c, "9.999999999999997e-7"},
        {0x3eb0c6f7a0b5ed8d, "0.000001"},
        {0x41b3de4355555553, "333333333.3333332"},
        {0x41b3de4355555554, "333333333.33333325"},
        {0x41b3de4355555555, "333333333.3333333"},
        {0x41b3de4355555556, "333333333.3333334"},
        {0x41b3de4355555557, "333333333.33333343"},
        {0xbecbf647612f3696, "-0.0000033333333333333333"},
        {0x43143ff3c1cb0959, "1424953923781206.2"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(VECTORS); i++)
        assert_owned_equal(canonical(json_real(from_bits(VECTORS[i].bits))), VECTORS[i].text);
}

/* The expected texts are what Node prints. */
static void powers_of_two_take_the_fewest_digits(void **state G_GNUC_UNUSED)
{
    assert_owned_equal(canonical(json_real(0x1p-44)), "5.684341886080802e-14");
    assert_owned_equal(canonical(json_real(0x1p-77)), "6.617444900424222e-24");
}

static void any_double_reads_back(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    for (int i = 0; i < 3000; i++) {
        const uint64_t high = g_rand_int(random);
        const double number = from_bits(high << 32 | g_rand_int(random));
        if (!isfinite(number))
            continue;
        g_autofree char *text = canonical(json_real(number));
        assert_true(g_ascii_strtod(text, NULL) == number);
    }
}

static void nesting_and_nul_are_kept(void **state G_GNUC_UNUSED)
{
    assert_owned_equal(canonical(json_of("{'b':[{'d':2.0,'c':[]}],'ab':'\\u0000','a':{}}")),
                       "{\"a\":{},\"ab\":\"\\u0000\",\"b\":[{\"c\":[],\"d\":2}]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_example_of_section_3_2_2),
        cmocka_unit_test(the_order_of_section_3_2_3),
        cmocka_unit_test(the_numbers_of_appendix_b),
        cmocka_unit_test(powers_of_two_take_the_fewest_digits),
        cmocka_unit_test(any_double_reads_back),
        cmocka_unit_test(nesting_and_nul_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
