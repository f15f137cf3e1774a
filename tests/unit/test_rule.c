/* How rules and secret grants are written. */
#include "scratch.h"

#include "config/config.h"
#include "config/secret.h"

static void rules_have_one_form(void **state G_GNUC_UNUSED)
{
    static const char *const CASES[][2] = {
        {" Example.COM.\r\n", "example.com"},
        {"*.Bücher.example:8443", "*.xn--bcher-kva.example:8443"},
        {"get  HTTPS://example.com:443/a/../%62/*", "GET https://example.com/b/*"},
        {"GET, post\texample.com", "GET,POST example.com/*"},
        {"https://example.com/*", "https://example.com"},
        {"https://example.com/", "https://example.com/"},
        {"http://localhost:8080", "http://localhost:8080"},
        {"example.com:443", "example.com:443"},
        {"example.com/@scope/*", "example.com/@scope/*"},
        {"tcp://[0::1]:5432", "tcp://[::1]:5432"},
        {"fd00::5", "[fd00::5]"},
        {"0xa.1", "10.0.0.1"},
        {"@NPM", "@npm"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        for (size_t form = 0; form < 2; form++) {
            g_autoptr(TvRule) rule = tv_rule_parse(CASES[i][form], NULL);
            assert_string_equal(rule ? rule->text : CASES[i][form], CASES[i][1]);
            assert_non_null(rule);
        }
    }
}

static void mistakes_name_their_cure(void **state G_GNUC_UNUSED)
{
    static const char *const CASES[][2] = {
        {"", "expected a host"},
        {"*", "@public"},
        {"api.*.com", "stands first"},
        {"*example.com", "stands first"},
        {"*.1.2.3.4", "no wildcard"},
        {"a.com:0", "1 to 65535"},
        {"a.com:65536", "1 to 65535"},
        {"a.com:*", "1 to 65535"},
        {":80", "expected a host"},
        {"tcp://db.com", "tcp://HOST:PORT"},
        {"GET tcp://db.com:1", "no method"},
        {"postgres://db.com:5432", "tcp://HOST:PORT"},
        {"wss://a.com", "WebSockets"},
        {"a.com,b.com", "separately"},
        {"a.com b.com", "separately"},
        {"https://a.com/x?y=1", "queries"},
        {"a.com/%zz", "stray"},
        {"a.com/..%2f", "hidden"},
        {"10.0.0.0/8", "range"},
        {"10.0.0.0/./8", "range"},
        {"0.0.0.0:80", "localhost"},
        {"@pip", "@pypi"},
        {"@npm,@pypi", "one to a rule"},
        {"a\033[2J", "a\\x1b[2J"},
    };
    g_autoptr(GError) error = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        assert_null(tv_rule_parse(CASES[i][0], &error));
        assert_refused(error, TV_ERROR_INVALID, CASES[i][1]);
    }
    g_autofree char *huge = g_strnfill(TV_RULE_BYTES_MAX + 1, 'a');
    assert_null(tv_rule_parse(huge, &error));
    assert_refused(error, TV_ERROR_INVALID, "over 2048 bytes");
}

static void a_pasted_password_is_not_repeated(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    assert_null(tv_rule_parse("postgres://me:hunter2@db.com/x", &error));
    assert_null(strstr(error->message, "hunter2"));
    assert_refused(error, TV_ERROR_INVALID, "no user or password");
    assert_null(tv_rule_parse("me:hunter2@a.com/to/https://b.com", &error));
    assert_refused(error, TV_ERROR_INVALID, "no user or password");
    assert_null(tv_secret_grant_parse("TOKEN=hunter2@a.com", &error));
    assert_null(strstr(error->message, "hunter2"));
    assert_refused(error, TV_ERROR_INVALID, "toolvm secret set");
}

static void any_text_is_refused_or_reads_back(void **state G_GNUC_UNUSED)
{
    static const char *const PIECES[] = {
        "GET ", "https://", "tcp://", "*.", "a", "a.b", "1", "1", ":", ":443", "/",  "/",
        "*",    "..",       "[::1]",  "::", "%", "%2f", ",", " ", "@", "é",    "\"", "\\"};
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    int taken = 0;
    for (int round = 0; round < 50000; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (int count = g_rand_int_range(random, 1, 7); count > 0; count--)
            g_string_append(text, PIECES[g_rand_int_range(random, 0, G_N_ELEMENTS(PIECES))]);
        g_autoptr(GError) error = NULL;
        g_autoptr(TvRule) rule = tv_rule_parse(text->str, &error);
        assert_true(!rule != !error);
        if (!rule)
            continue;
        g_autoptr(TvRule) again = tv_rule_parse(rule->text, NULL);
        assert_string_equal(again ? again->text : "", rule->text);
        assert_true(tv_rule_covers(rule, again) && tv_rule_covers(again, rule));
        assert_null(strpbrk(rule->text, "\"\\"));
        taken++;
    }
    assert_true(taken > 1000);
}

static void a_secret_names_its_host(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(TvSecretGrant) grant = tv_secret_grant_parse(" My_1@*.Example.com.:8443 ", NULL);
    assert_string_equal(grant->text, "My_1@*.example.com:8443");
    static const char *const CASES[][2] = {{"A", "NAME@HOST"},
                                           {"A@https://a.com", "no scheme"},
                                           {"A@*", "NAME@HOST"},
                                           {"A@", "expected a host"},
                                           {"A@@public", "expected a host"},
                                           {"1A@a.com", "no digit first"}};
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        assert_null(tv_secret_grant_parse(CASES[i][0], &error));
        assert_refused(error, TV_ERROR_INVALID, CASES[i][1]);
    }
    /* Snapshots hold placeholders, so these must never change. */
    const TvPlaceholder placeholder = tv_secret_placeholder("abc");
    assert_string_equal(placeholder.text, "toolvm_secret_ba7816bf8f01cfea414140de5dae2223");
}

static TvConfig *config_of(const char *text, GError **error)
{
    g_autoptr(GBytes) content = g_bytes_new_static(text, strlen(text));
    return tv_config_parse("/etc/c.yaml", content, error);
}

static void flags_add_to_the_config(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvConfig) config =
        config_of("sandbox:\n  allow: ['@npm', A.com]\n  secrets: T@A.com\n  max_connections: 5\n"
                  "network: {ca_file: ca.pem, hosts: {DB.corp.: 10.0.0.5}, mirrors: {npm: "
                  "'https://u:p@m.corp/n/'}}\n",
                  NULL);
    assert_string_equal(config->network.ca_file, "/etc/ca.pem");
    assert_string_equal(config->network.npm_mirror, "https://m.corp/n");
    assert_json(config->network.hosts, "{'db.corp':'10.0.0.5'}");
    g_autoptr(json_t) settings =
        json_of("{'allow':['a.com.','b.com'],'expose_secrets':['P'],'max_transfer':'1G'}");
    g_autoptr(TvGrant) flags = tv_grant_parse(settings, "/", NULL);
    g_autoptr(TvGrant) merged = tv_grant_merge(config->sandbox, flags);
    g_autoptr(json_t) written = tv_grant_to_json(merged);
    assert_json(written, "{'allow':['@npm','a.com','b.com'],'secrets':['T@a.com'],"
                         "'expose_secrets':['P'],'max_connections':'5','max_transfer':'1024M'}");
}

static void a_config_mistake_has_its_place(void **state G_GNUC_UNUSED)
{
    static const char *const CASES[][2] = {
        {"sandbox:\n  allow:\n    - a.com\n    - a.com:x\n",
         "c.yaml:4:7: sandbox.allow: \"a.com:x\" is not a rule"},
        {"sandbox:\n  allow: [@npm]\n", "quote"},
        {"sandbox:\n  allow:\n    - *.example.com\n", "quote"},
        {"sandbox:\n  expose_secrets: [A@a.com]\n",
         "c.yaml:2:20: sandbox.expose_secrets: a secret's name"},
        {"network:\n  cafile: x\n", "did you mean \"ca_file\""},
        {"network:\n  hosts: {a.com: b.com}\n", "a name and its address"},
        {"network:\n  mirrors: {pypi: m.corp}\n", "network.mirrors.pypi: expected a URL"},
    };
    g_autoptr(GError) error = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        assert_null(config_of(CASES[i][0], &error));
        assert_refused(error, TV_ERROR_INVALID, CASES[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_have_one_form),
        cmocka_unit_test(mistakes_name_their_cure),
        cmocka_unit_test(a_pasted_password_is_not_repeated),
        cmocka_unit_test(any_text_is_refused_or_reads_back),
        cmocka_unit_test(a_secret_names_its_host),
        cmocka_unit_test(flags_add_to_the_config),
        cmocka_unit_test(a_config_mistake_has_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
