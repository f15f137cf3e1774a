/* The normal form of hosts and paths. */
#include "scratch.h"

#include "config/target.h"

static void hosts_have_one_form(void **state G_GNUC_UNUSED)
{
    static const char *const CASES[][2] = {
        {"Example.COM.", "example.com"},
        {"BÜCHER.example.", "xn--bcher-kva.example"},
        {"XN--BCHER-KVA.example", "xn--bcher-kva.example"},
        {"ｅｘａｍｐｌｅ。com", "example.com"},
        {"faß.de", "xn--fa-hia.de"},
        {"_dmarc.a-b.1x", "_dmarc.a-b.1x"},
        {"0x7f.1.", "127.0.0.1"},
        {"１２７.0.0.1", "127.0.0.1"},
        {"[0:0::1]", "::1"},
        {"::FFFF:10.0.0.1", "10.0.0.1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        assert_owned_equal(tv_host_normalize(CASES[i][0]), CASES[i][1]);
}

static void other_text_is_no_host(void **state G_GNUC_UNUSED)
{
    static const char *const TEXTS[] = {
        "",    ".",     "a..b", ".a",  "a.com..", "a b",       "a/b",     "a@b",  "a:80",    "*.a",
        "a\n", "a%2eb", "\xff", "a.1", "a.0x1",   "1.2.3.4.5", "[a.com]", "[::1", "a／b.com"};
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++)
        if (tv_host_normalize(TEXTS[i]))
            fail_msg("took \"%s\"", TEXTS[i]);
    g_autofree char *label = g_strnfill(64, 'a');
    assert_null(tv_host_normalize(label));
    assert_owned_equal(tv_host_normalize(label + 1), label + 1);
    g_autofree char *name = g_strjoin(".", label + 2, label + 1, label + 1, label + 1, NULL);
    assert_null(tv_host_normalize(name));
    assert_owned_equal(tv_host_normalize(name + 1), name + 1);
}

static void paths_have_one_form(void **state G_GNUC_UNUSED)
{
    static const char *const CASES[][2] = {
        {"/", "/"},
        {"/a/b/c/./../../g", "/a/g"},
        {"/a/%2e%2E/b", "/b"},
        {"/../../a", "/a"},
        {"/a/..", "/"},
        {"/a/.", "/a/"},
        {"/a//../b", "/a/b"},
        {"/a/...", "/a/..."},
        {"/%61%7E", "/a~"},
        {"/@s%2fp", "/@s%2Fp"},
        {"/a?b=/../c", "/a"},
        {"/é\\\"", "/%C3%A9%5C%22"},
        {"/%2561", "/%2561"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        assert_owned_equal(tv_path_normalize(CASES[i][0]), CASES[i][1]);
    static const char *const BAD[] = {"",      "a",    "*",    "/%",     "/%4",
                                      "/%4?1", "/%zz", "/a b", "/a\r\n", "/a#b"};
    for (size_t i = 0; i < G_N_ELEMENTS(BAD); i++)
        assert_null(tv_path_normalize(BAD[i]));
    g_autofree char *slashes = g_strnfill(TV_TARGET_PATH_MAX + 1, '/');
    assert_null(tv_path_normalize(slashes));
    assert_owned_equal(tv_path_normalize(slashes + 1), slashes + 1);
}

static void hidden_climbs_are_seen(void **state G_GNUC_UNUSED)
{
    static const char *const CLIMBS[] = {"/a/..%2Fb",  "/a%2F..",         "/a/..;x/b",
                                         "/a/..%5Cb",  "/a/%252E%252E/b", "/a/..%00/b",
                                         "/a/..%20/b", "/a/%2525252E"};
    for (size_t i = 0; i < G_N_ELEMENTS(CLIMBS); i++)
        assert_true(tv_path_may_climb(CLIMBS[i]));
    static const char *const PLAIN[] = {"/compare/a...b", "/a..b",   "/..a",
                                        "/a../b",         "/@s%2Fp", "/100%25"};
    for (size_t i = 0; i < G_N_ELEMENTS(PLAIN); i++)
        assert_false(tv_path_may_climb(PLAIN[i]));
}

static void any_normal_form_is_its_own(void **state G_GNUC_UNUSED)
{
    static const char *const PIECES[] = {"/",   "/", ".",  ".",  "..", "%2e", "%2F",
                                         "%25", "%", "2e", "a",  "B",  "1",   "0x",
                                         ":",   "é", "。", "\\", "?",  "xn--"};
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    int hosts = 0;
    int paths = 0;
    for (int round = 0; round < 50000; round++) {
        g_autoptr(GString) text = g_string_new("/");
        for (int count = g_rand_int_range(random, 1, 9); count > 0; count--)
            g_string_append(text, PIECES[g_rand_int_range(random, 0, G_N_ELEMENTS(PIECES))]);
        g_autofree char *host = tv_host_normalize(text->str + 1);
        g_autofree char *path = tv_path_normalize(text->str);
        hosts += host != NULL;
        paths += path != NULL;
        if (host)
            assert_owned_equal(tv_host_normalize(host), host);
        if (!path)
            continue;
        assert_owned_equal(tv_path_normalize(path), path);
        assert_false(strstr(path, "/../") || g_str_has_suffix(path, "/.."));
    }
    assert_true(hosts > 1000 && paths > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_have_one_form),        cmocka_unit_test(other_text_is_no_host),
        cmocka_unit_test(paths_have_one_form),        cmocka_unit_test(hidden_climbs_are_seen),
        cmocka_unit_test(any_normal_form_is_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
