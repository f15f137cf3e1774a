/* What a tenant gets of the config, and the pace of its requests. */
#include "scratch.h"

#include "gate/traffic.h"

#define SECOND G_TIME_SPAN_SECOND

static TvConfig *parse(const char *text, GError **error)
{
    g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
    return tv_config_parse("/etc/config.yaml", bytes, error);
}

static void assert_grant(const TvConfig *config, const char *tenant, const char *expected)
{
    g_autoptr(json_t) grant = tv_grant_to_json(tv_config_for(config, tenant)->sandbox);
    assert_json(grant, expected);
}

static void a_tenant_replaces_the_keys_that_it_names(G_GNUC_UNUSED void **state)
{
    g_autoptr(TvConfig) config =
        parse("tenants:\n"
              "  acme: {sandbox: {allow: ['@npm']}, max_sandboxes: 20}\n"
              "  offline: {sandbox: {allow: []}, share: []}\n"
              "  bare:\n"
              "tenant_defaults: {sandbox: {cpus: 2}, max_sandboxes: 3, share: volumes}\n"
              "sandbox: {memory: 1G, allow: ['@pypi']}\n",
              NULL);
    assert_grant(config, "local", "{'memory': '1024M', 'allow': ['@pypi']}");
    assert_grant(config, "acme", "{'memory': '1024M', 'cpus': 2, 'allow': ['@npm']}");
    assert_grant(config, "offline", "{'memory': '1024M', 'cpus': 2}");
    assert_grant(config, "bare", "{'memory': '1024M', 'cpus': 2, 'allow': ['@pypi']}");
    assert_grant(config, "unlisted", "{'memory': '1024M', 'cpus': 2, 'allow': ['@pypi']}");
    assert_int_equal(tv_config_for(config, "acme")->tenant.max_sandboxes, 20);
    assert_int_equal(tv_config_for(config, "unlisted")->tenant.max_sandboxes, 3);
    assert_int_equal(tv_config_for(config, "local")->tenant.max_sandboxes, 0);
    assert_int_equal(tv_config_for(config, "acme")->tenant.shares, TV_SHARE_VOLUMES);
    assert_int_equal(tv_config_for(config, "offline")->tenant.shares, 0);
}

static void the_local_users_files_and_secrets_are_not_inherited(G_GNUC_UNUSED void **state)
{
    g_autoptr(TvConfig) config =
        parse("sandbox: {mounts: ['/data:/data', 'cache:/c:rw'], copy: ['/a:/a'], workspace: /w,\n"
              "          secrets: [A@a.test], expose_secrets: [B], cpus: 2}\n"
              "servers:\n"
              "  plain: {command: [a]}\n"
              "  notes: {command: [a], mounts: ['/notes:/notes']}\n"
              "  remote: {url: 'https://a.test/mcp', headers: {Authorization: 'Bearer ${A}'}}\n"
              "tenants: {own: {servers: {notes: {command: [b]}}}, none: {servers: {}}}\n",
              NULL);
    assert_grant(config, "acme", "{'cpus': 2}");
    assert_int_equal(config->servers->len, 3);
    const GPtrArray *inherited = tv_config_for(config, "acme")->servers;
    assert_int_equal(inherited->len, 1);
    assert_non_null(tv_server_list_find(inherited, "plain"));
    const GPtrArray *own = tv_config_for(config, "own")->servers;
    assert_int_equal(own->len, 1);
    assert_json(tv_server_list_find(own, "notes")->command, "['b']");
    assert_int_equal(tv_config_for(config, "none")->servers->len, 0);
}

static void a_view_keeps_its_config_alive(G_GNUC_UNUSED void **state)
{
    TvConfig *config = parse("pool: 7\ntenants: {acme: {sandbox: {cpus: 3}}}", NULL);
    g_autoptr(TvConfig) view = tv_config_ref((TvConfig *)tv_config_for(config, "acme"));
    tv_config_unref(config);
    assert_grant(view, "acme", "{'cpus': 3}");
    assert_grant(view, "local", "{}");
    assert_int_equal(view->pool, 7);
}

static void mistakes_are_refused_with_their_place(G_GNUC_UNUSED void **state)
{
    static const char *const CASES[][2] = {
        {"tenants: [acme]", "1:10: tenants: expected a `NAME:` line"},
        {"tenants:\n  ../x: {}", "tenants.../x: a tenant's name has"},
        {"tenants:\n  '*': {}", "a tenant's name has"},
        {"tenants:\n  local: {}", "this host's own user"},
        {"tenants:\n  a:\n    max_sandbox: 1",
         "3:5: tenants.a: unknown key \"max_sandbox\"; did you mean \"max_sandboxes\""},
        {"tenants: {a: {sandbox: {timeout: }}}", "tenants.a.sandbox.timeout: has no value"},
        {"tenants: {a: {servers: }}", "tenants.a.servers: has no value"},
        {"tenant_defaults: {servers: }", "tenant_defaults.servers: has no value"},
        {"tenants: {a: {max_rate: fast}}", "such as 50/second"},
        {"tenants: {a: {max_rate: 0/s}}", "such as 50/second"},
        {"tenants: {a: {share: [secrets]}}", "sandboxes"},
        {"tenants: {a: {monthly: {egress: 5}}}", "tenants.a.monthly.egress"},
        {"tenants: {a: {oversees: [local]}}", "this host's own user"},
        {"tenant_defaults: {oversees: '*'}", "unknown key \"oversees\""},
        {"tenant_defaults: {sandbox: {mounts: ['/x:/x:rw']}}", "what the others write in /x"},
        {"tenant_defaults: {servers: {s: {command: [a], mounts: ['/x:/x:rw']}}}",
         "the others write"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(parse(CASES[i][0], &error));
        assert_refused(error, TV_ERROR_INVALID, CASES[i][1]);
    }
    g_autoptr(TvConfig) sound = parse(
        "\xef\xbb\xbftenants:\r\ntenant_defaults:\r\n  sandbox: {mounts: ['/x:/x', 'v:/v:rw']}\r\n",
        NULL);
    assert_grant(sound, "a", "{'mounts': ['v:/v:rw', '/x:/x:ro']}");
}

static void a_rate_is_a_bucket_for_each_tenant(G_GNUC_UNUSED void **state)
{
    g_autoptr(TvConfig) config = parse("tenant_defaults: {max_rate: 6/minute}", NULL);
    TvTraffic *traffic = tv_traffic_new(2);
    for (int i = 0; i < 6; i++)
        assert_non_null(tv_traffic_decide(traffic, config, "a", false, SECOND, NULL).turn);
    g_autoptr(GError) error = NULL;
    TvAdmission refused = tv_traffic_decide(traffic, config, "a", false, SECOND, &error);
    assert_refused(error, TV_ERROR_EXHAUSTED, "6 requests in 1m");
    assert_true(!refused.turn && refused.retry_s == 10 && refused.delay_us == 0);
    assert_non_null(tv_traffic_decide(traffic, config, "b", false, SECOND, NULL).turn);

    /* Refusals come ever more slowly, but cost none of the quota. */
    for (int i = 0; i < 100; i++)
        refused = tv_traffic_decide(traffic, config, "a", false, SECOND, NULL);
    assert_true(!refused.turn && refused.delay_us == SECOND);
    assert_non_null(tv_traffic_decide(traffic, config, "a", false, 11 * SECOND, NULL).turn);
    refused = tv_traffic_decide(traffic, config, "a", false, 11 * SECOND, NULL);
    assert_true(!refused.turn && refused.delay_us == 0);

    g_autoptr(TvConfig) raised = parse("tenant_defaults: {max_rate: 100/s}", NULL);
    assert_non_null(tv_traffic_decide(traffic, raised, "a", false, 11 * SECOND, NULL).turn);
    tv_traffic_free(traffic);
}

static void a_tenant_cannot_take_every_connection(G_GNUC_UNUSED void **state)
{
    g_autoptr(TvConfig) config =
        parse("serve: {max_connections: 200}\ntenants: {small: {max_requests: 1}}", NULL);
    TvTraffic *traffic = tv_traffic_new(2);
    int admitted = 0;
    for (int i = 0; i < 200; i++)
        admitted += tv_traffic_decide(traffic, config, "a", false, SECOND, NULL).turn != NULL;
    assert_int_equal(admitted, 100);

    TvTurn *turn = tv_traffic_decide(traffic, config, "small", false, SECOND, NULL).turn;
    g_autoptr(GError) error = NULL;
    assert_null(tv_traffic_decide(traffic, config, "small", false, SECOND, &error).turn);
    assert_refused(error, TV_ERROR_EXHAUSTED, "raise max_requests");
    tv_turn_end(turn);
    assert_non_null(tv_traffic_decide(traffic, config, "small", false, SECOND, NULL).turn);
    tv_traffic_free(traffic);
}

/* The delay of the last of many requests at one moment. */
static int64_t burst(TvTraffic *traffic, const TvConfig *config, const char *tenant, int64_t now)
{
    int64_t delay_us = 0;
    for (int i = 0; i < 264; i++) {
        const TvAdmission entry = tv_traffic_decide(traffic, config, tenant, false, now, NULL);
        delay_us = entry.delay_us;
        tv_turn_end(entry.turn);
    }
    return delay_us;
}

static void a_flood_is_slowed_only_while_another_tenant_calls(G_GNUC_UNUSED void **state)
{
    g_autoptr(TvConfig) config = parse("", NULL);
    TvTraffic *traffic = tv_traffic_new(2);
    assert_non_null(tv_traffic_decide(traffic, config, "flood", false, SECOND, NULL).turn);
    assert_int_equal(burst(traffic, config, "flood", SECOND), 0);
    assert_int_equal(burst(traffic, config, "quiet", SECOND), 0);
    assert_int_equal(burst(traffic, config, "flood", SECOND), SECOND);
    assert_int_equal(burst(traffic, config, "quiet", SECOND), 0);
    assert_int_equal(burst(traffic, config, "flood", 30 * SECOND), SECOND);
    assert_int_equal(burst(traffic, config, "flood", 61 * SECOND), 0);
    tv_traffic_free(traffic);
}

static void hanging_up_is_no_way_past_the_wait(G_GNUC_UNUSED void **state)
{
    g_autoptr(TvConfig) config = parse("tenant_defaults: {max_requests: 2}", NULL);
    TvTraffic *traffic = tv_traffic_new(2);
    const int64_t later = g_get_monotonic_time() + G_TIME_SPAN_HOUR;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[1]);
    assert_non_null(tv_traffic_enter(traffic, config, "flood", false, ends[0], NULL).turn);
    burst(traffic, config, "quiet", later);
    assert_int_equal(burst(traffic, config, "flood", later), SECOND);
    g_autoptr(GError) error = NULL;
    assert_null(tv_traffic_enter(traffic, config, "flood", false, ends[0], &error).turn);
    assert_refused(error, TV_ERROR_EXHAUSTED, "hung up");

    /* It has left no debt, and holds no turn. */
    const TvAdmission next = tv_traffic_decide(traffic, config, "flood", false, later, NULL);
    assert_int_equal(next.delay_us, SECOND + SECOND / TV_FAIR_REQUESTS_PER_S / 2);
    close(ends[0]);
    tv_traffic_free(traffic);
}

static void held_refusals_cannot_take_every_connection(G_GNUC_UNUSED void **state)
{
    g_autoptr(TvConfig) config = parse("serve: {max_connections: 200}", NULL);
    TvTraffic *traffic = tv_traffic_new(2);
    int held = 0;
    for (int i = 0; i < 1000; i++)
        held += tv_traffic_decide(traffic, config, "a", false, SECOND, NULL).delay_us > 0;
    assert_int_equal(held, 25);
    tv_traffic_free(traffic);
}

static void people_have_a_reserve_that_agents_cannot_use_up(G_GNUC_UNUSED void **state)
{
    static const char *const CONFIGS[] = {"tenant_defaults: {max_rate: 1/hour}",
                                          "tenant_defaults: {max_requests: 1}"};
    for (size_t i = 0; i < G_N_ELEMENTS(CONFIGS); i++) {
        g_autoptr(TvConfig) config = parse(CONFIGS[i], NULL);
        TvTraffic *traffic = tv_traffic_new(2);
        int agents = 0;
        int people = 0;
        int others = 0;
        for (int n = 0; n < 100; n++) {
            agents += tv_traffic_decide(traffic, config, "a", false, SECOND, NULL).turn != NULL;
            people += tv_traffic_decide(traffic, config, "a", true, SECOND, NULL).turn != NULL;
            others += tv_traffic_decide(traffic, config, "b", true, SECOND, NULL).turn != NULL;
        }
        assert_int_equal(agents, 1);
        assert_int_equal(people, TV_RESERVED_REQUESTS);
        assert_int_equal(others, TV_RESERVED_REQUESTS + 1);
        tv_traffic_free(traffic);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tenant_replaces_the_keys_that_it_names),
        cmocka_unit_test(the_local_users_files_and_secrets_are_not_inherited),
        cmocka_unit_test(a_view_keeps_its_config_alive),
        cmocka_unit_test(mistakes_are_refused_with_their_place),
        cmocka_unit_test(a_rate_is_a_bucket_for_each_tenant),
        cmocka_unit_test(a_tenant_cannot_take_every_connection),
        cmocka_unit_test(a_flood_is_slowed_only_while_another_tenant_calls),
        cmocka_unit_test(hanging_up_is_no_way_past_the_wait),
        cmocka_unit_test(held_refusals_cannot_take_every_connection),
        cmocka_unit_test(people_have_a_reserve_that_agents_cannot_use_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
