/* The parts of a sandbox's network that need no VM. */
#include "unit.h"

#include "base/json.h"
#include "sandbox/network/conceal.h"
#include "sandbox/network/dial.h"
#include "sandbox/network/notices.h"
#include "sandbox/network/upstream.h"

#include <netinet/in.h>

static const TvTarget WEB = {"api.example.com", 443};

/* "direct", "LOGIN@HOST:PORT connect", the same with "forward", or the error. */
static void assert_way(TvNetworkConfig config, const char *variables, TvTarget target,
                       const char *expected)
{
    g_autoptr(json_t) environment = tv_json_parse(variables, strlen(variables), NULL);
    g_auto(TvUpstream) upstream = {0};
    g_autoptr(GError) error = NULL;
    if (!tv_upstream_choose(&config, environment, &target, &upstream, &error)) {
        assert_null(strstr(error->message, "hunter2"));
        assert_contains(error->message, expected);
        return;
    }
    g_autofree char *way =
        upstream.host
            ? g_strdup_printf("%s@%s:%u %s", upstream.login ? upstream.login : "", upstream.host,
                              upstream.port, upstream.forwards ? "forward" : "connect")
            : g_strdup("direct");
    assert_string_equal(way, expected);
}

static void the_proxy_follows_the_port_and_the_config(G_GNUC_UNUSED void **state)
{
    static const char BOTH[] = "{\"HTTPS_PROXY\": \"s:1\", \"HTTP_PROXY\": \"http://p:2/\"}";
    const TvNetworkConfig none = {0};
    assert_way(none, "{}", WEB, "direct");
    assert_way(none, BOTH, WEB, "@s:1 connect");
    assert_way(none, BOTH, (TvTarget){"a.test", 80}, "@p:2 forward");
    assert_way(none, BOTH, (TvTarget){"a.test", 8080}, "@s:1 connect");
    assert_way(none, BOTH, (TvTarget){"a.test", 443, TV_SCHEME_TCP}, "@s:1 connect");
    assert_way(none, BOTH, (TvTarget){"a.test", 5432, TV_SCHEME_TCP}, "direct");
    assert_way(none, BOTH, (TvTarget){"localhost", 443}, "direct");
    assert_way(none, "{\"https_proxy\": \"lower\", \"HTTPS_PROXY\": \"upper\"}", WEB,
               "@lower:80 connect");
    assert_way(none, "{\"https_proxy\": \"\", \"HTTPS_PROXY\": \"upper\"}", WEB,
               "@upper:80 connect");

    char empty[] = "";
    char stated[] = "http://a%5Cb:p%40ss@[fd00::1]:3128";
    assert_way((TvNetworkConfig){.proxy = empty}, BOTH, WEB, "direct");
    assert_way((TvNetworkConfig){.proxy = stated}, BOTH, WEB, "a\\b:p@ss@fd00::1:3128 connect");
}

static void a_proxy_that_cannot_be_used_is_not_passed_by(G_GNUC_UNUSED void **state)
{
    static const char *const BAD[] = {"socks5://me:hunter2@p:1", "https://me:hunter2@p", "http://",
                                      "me:hunter2@p:99999", "http://me:hunter2@[p"};
    for (size_t i = 0; i < G_N_ELEMENTS(BAD); i++) {
        g_autofree char *proxy = g_strdup(BAD[i]);
        assert_way((TvNetworkConfig){.proxy = proxy}, "{}", WEB, "not of the form http://");
    }
}

static void no_proxy_takes_its_usual_forms(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *list, *exempt, *other;
    } CASES[] = {
        {"example.com", "example.com", "badexample.com"},
        {"example.com", "a.b.example.com", "example.com.test"},
        {" a.test,, .Example.COM. ", "a.example.com", "b.test"},
        {"*.example.com", "a.example.com", "example.org"},
        {"a.test:443,b.test:8443", "a.test", "b.test"},
        {"10.0.0.0/9", "10.127.0.1", "10.128.0.1"},
        {"10.0.0.1,10.0.0.0/33,/,.", "10.0.0.1", "10.0.0.2"},
        {"fd00::/8", "fdff::1", "fe00::1"},
        {"fd00::1,[fd00::2]:443", "fd00::2", "fd00::3"},
        {"0.0.0.0/0", "1.2.3.4", "fd00::1"},
    };
    char proxy[] = "p:1";
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *list = g_strdup(CASES[i].list);
        const TvNetworkConfig config = {.proxy = proxy, .no_proxy = list};
        assert_way(config, "{}", (TvTarget){CASES[i].exempt, 443}, "direct");
        assert_way(config, "{}", (TvTarget){CASES[i].other, 443}, "@p:1 connect");
    }
    assert_way((TvNetworkConfig){.proxy = proxy}, "{\"NO_PROXY\": \"*\"}", WEB, "direct");
}

static void a_value_is_concealed_in_each_spelling(G_GNUC_UNUSED void **state)
{
    static const char *const CASES[][3] = {
        {"p@ss W", "/a/p@ss W/p%40ss%20W/P@SS%20w", "/a/[KEY]/[KEY]/[KEY]"},
        {"aab", "aaab aa", "a[KEY] aa"},
        {"50%", "50% 50%25 50", "[KEY] [KEY] 50"},
        {"a%25b", "a%25b a%2525b", "[KEY] [KEY]"},
        {"ab", "a%6", "a%6"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(GString) text = g_string_new(CASES[i][1]);
        tv_conceal(text, CASES[i][0], "KEY");
        assert_string_equal(text->str, CASES[i][2]);
    }
}

static void append(const char *message, void *text)
{
    g_string_append_printf(text, "%.4s ", message);
}

static void assert_tells(TvNotices *notices, int64_t mark, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    tv_notices_tell(notices, mark, &(TvProgress){append, text});
    assert_string_equal(text->str, expected);
}

static void notices_reach_every_call_that_ran_or_else_the_next(G_GNUC_UNUSED void **state)
{
    TvNotices *notices = tv_notices_new();
    tv_notices_add(notices, "idle");
    const int64_t mark = tv_notices_mark(notices);
    tv_notices_add(notices, "a");
    tv_notices_add(notices, "a");
    tv_notices_tell(notices, mark, NULL);
    assert_tells(notices, mark, "idle a ");
    assert_tells(notices, mark, "a ");
    assert_tells(notices, tv_notices_mark(notices), "");

    for (const char *letter = "bcdefghijk"; *letter; letter++)
        tv_notices_add(notices, (char[]){*letter, 0});
    assert_tells(notices, tv_notices_mark(notices), "b c d e f g h i more ");
    tv_notices_add(notices, "a");
    assert_tells(notices, tv_notices_mark(notices), "a ");
    tv_notices_free(notices);
}

static void dialling_finds_the_address_that_listens(G_GNUC_UNUSED void **state)
{
    struct sockaddr_in place = {AF_INET, 0, {htonl(INADDR_LOOPBACK + 2)}};
    g_autofd int server = socket(AF_INET, SOCK_STREAM, 0);
    assert_return_code(bind(server, (struct sockaddr *)&place, sizeof place), errno);
    getsockname(server, (struct sockaddr *)&place, &(socklen_t){sizeof place});
    g_autoptr(json_t) hosts = json_pack("{ss}", "db.test", "127.0.0.3");
    g_autoptr(GArray) addresses = tv_dial_resolve("127.0.0.2", hosts, -1, NULL);
    g_autoptr(GArray) named = tv_dial_resolve("db.test", hosts, -1, NULL);
    g_array_append_vals(addresses, named->data, named->len);

    TvAddress reached;
    g_autoptr(GError) error = NULL;
    assert_int_equal(tv_dial_connect(addresses, ntohs(place.sin_port), -1, &reached, &error), -1);
    assert_contains(error->message, "refused");

    listen(server, 1);
    g_autofd int client = tv_dial_connect(addresses, ntohs(place.sin_port), -1, &reached, NULL);
    assert_return_code(client, 0);
    assert_memory_equal(&reached, named->data, sizeof reached);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_proxy_follows_the_port_and_the_config),
        cmocka_unit_test(a_proxy_that_cannot_be_used_is_not_passed_by),
        cmocka_unit_test(no_proxy_takes_its_usual_forms),
        cmocka_unit_test(a_value_is_concealed_in_each_spelling),
        cmocka_unit_test(notices_reach_every_call_that_ran_or_else_the_next),
        cmocka_unit_test(dialling_finds_the_address_that_listens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
