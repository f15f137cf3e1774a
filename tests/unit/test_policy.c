/* The policy's language: what it refuses to read, and what it says of calls. */
#include "scratch.h"

#include "base/json.h"
#include "config/spelling.h"
#include "config/subtree.h"
#include "gate/authorize.h"
#include "gate/gate.h"
#include "gate/limits.h"
#include "gate/trial.h"

static TvConfig *try_policy(const char *policy, GError **error)
{
    char *text = g_strconcat("policy: ", policy, NULL);
    g_autoptr(GBytes) content = g_bytes_new_take(text, strlen(text));
    return tv_config_parse("/config.yaml", content, error);
}

static TvConfig *config_of(const char *policy)
{
    g_autoptr(GError) error = NULL;
    TvConfig *config = try_policy(policy, &error);
    if (!config)
        fail_msg("%s", error->message);
    return config;
}

static json_t *trial_of(const TvConfig *config, const json_t *written)
{
    g_autoptr(GError) error = NULL;
    json_t *result = tv_trial_run(config, &(TvSetting){written}, &error);
    if (!result)
        fail_msg("%s", error->message);
    return result;
}

/* "deny by NAME: why". The case is JSON written with '. */
static char *outcome(const char *policy, const char *written)
{
    g_autoptr(TvConfig) config = config_of(policy);
    g_autoptr(json_t) call = json_of(written);
    g_autoptr(json_t) result = trial_of(config, call);
    return g_strdup_printf("%s by %s: %s", tv_json_text(result, "decision"),
                           tv_json_text(result, "rule"), tv_json_text(result, "why"));
}

#define assert_outcome(policy, written, part)                                                      \
    do {                                                                                           \
        g_autofree char *outcome_ = outcome(policy, written);                                      \
        assert_contains(outcome_, part);                                                           \
    } while (0)

static bool allows(const char *format_part, const char *condition, const char *arguments)
{
    g_autofree char *policy = g_strconcat(format_part, condition, "}]}", NULL);
    g_autoptr(TvConfig) config = config_of(policy);
    g_autofree char *text = g_strdelimit(g_strdup(arguments), "'", '"');
    g_autoptr(json_t) call = json_pack("{ss ss}", "tool", "a__b", "arguments", text);
    g_autoptr(json_t) result = trial_of(config, call);
    return g_str_equal(tv_json_text(result, "decision"), "allow");
}

/* Finds a condition's answer from what each of the four kinds of rule then does. */
static TvTruth truth_of(const char *condition, const char *arguments)
{
    const bool yes =
        allows("{default: deny, rules: [{name: r, effect: allow, when: ", condition, arguments);
    const bool no = allows("{rules: [{name: r, effect: deny, when: ", condition, arguments);
    assert_false(yes && no);
    assert_int_equal(yes, allows("{rules: [{name: r, effect: ask, unless: ", condition, arguments));
    assert_int_equal(no, allows("{default: deny, rules: [{name: r, effect: allow, unless: ",
                                condition, arguments));
    return yes ? TV_TRUTH_YES : no ? TV_TRUTH_NO : TV_TRUTH_UNKNOWN;
}

typedef const char *const Values[24];

/* Each is the JSON of the argument x. */
static void assert_truths(const char *test, Values yes, Values no, Values unknown)
{
    const char *const *lists[] = {
        [TV_TRUTH_YES] = yes, [TV_TRUTH_NO] = no, [TV_TRUTH_UNKNOWN] = unknown};
    g_autofree char *condition = g_strdup_printf("{x: %s}", test);
    for (size_t truth = 0; truth < G_N_ELEMENTS(lists); truth++) {
        for (const char *const *value = lists[truth]; *value; value++) {
            g_autofree char *arguments = g_strdup_printf("{'x': %s}", *value);
            if (truth_of(condition, arguments) != truth)
                fail_msg("%s of %s is not %zu (0: no, 1: unknown, 2: yes)", test, *value, truth);
        }
    }
}

static void equality_sees_through_spelling(void **state G_GNUC_UNUSED)
{
    assert_truths("{equals: main}", (Values){"'main'", "'\\u006dain'", "['main']"},
                  (Values){"'dev'", "'mainly'", "''", "['a', 'b']"},
                  (Values){"'Main'", "' main\\n'", "'ｍain'", "'ma\\u200bin'", "'main\\u0000x'",
                           "5", "true", "null", "{}", "[]", "['main', 'dev']"});
    assert_truths("{one_of: [café, 5]}", (Values){"'café'", "5", "5.0", "'5'"}, (Values){"'cafe'"},
                  (Values){"'cafe\\u0301'", "'CAFÉ'", "'5.0'", "'05'"});
    assert_truths("{equals: true}", (Values){"true"}, (Values){"false"},
                  (Values){"'yes'", "1", "'false'"});
}

static void ranges_compare_only_exact_numbers(void **state G_GNUC_UNUSED)
{
    assert_truths("{min: -1.5, max: 100}", (Values){"100", "1e2", "-1.5", "0", "-0", "[1, 2]"},
                  (Values){"101", "100.000000000001", "-2", "9007199254740991"},
                  (Values){"100.00000000000000001", "1e-400", "1e400", "9007199254740993",
                           "123456789012345678901234567890", "'5'", "true", "[1, 101]"});
}

static void patterns_search_and_give_up_safely(void **state G_GNUC_UNUSED)
{
    assert_truths("{pattern: '^git (status|log)$'}", (Values){"'git log'"},
                  (Values){"'git log; rm x'", "'rm x\\ngit log'"},
                  (Values){"'GIT log'", "'git log\\n'", "'git\\u00a0log'", "7"});
    assert_truths("{pattern: 'rm.*-rf'}", (Values){"'cd; rm \\n -rf /'"}, (Values){"'ls'"},
                  (Values){"'ｒｍ -rf'"});
    assert_truths("{pattern: 'cafe'}", (Values){"'cafe\\u0301'"}, (Values){"'café'"}, (Values){0});
    assert_truths("{pattern: 'cafes?'}", (Values){"'cafe\\u0301'"}, (Values){0}, (Values){0});
    assert_truths("{pattern: '^(a+)+$'}", (Values){"'aaa'"}, (Values){"'ab'"},
                  (Values){"'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab'"});
    g_autofree char *most = g_strdup_printf("'%*s'", TV_PATTERN_TEXT_MAX, "x");
    g_autofree char *more = g_strdup_printf("'%*s'", TV_PATTERN_TEXT_MAX + 1, "x");
    assert_truths("{pattern: x}", (Values){most}, (Values){0}, (Values){more});
}

/* A pattern is not run on a text that lacks its first letters. That must change no answer. */
static void a_pattern_finds_what_the_library_finds(void **state G_GNUC_UNUSED)
{
    static const char *const PIECES[] = {"a", "b", "B", " ",   "?",   "*",   "+",    "{0}", "|",
                                         "^", "$", ".", "\\.", "\\b", "(a)", "[^a]", "\\E", "(?#)"};
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    for (int round = 0; round < 3000; round++) {
        g_autoptr(GString) pattern = g_string_new(NULL);
        for (int i = g_rand_int_range(random, 1, 5); i--;)
            g_string_append(pattern, PIECES[g_rand_int_range(random, 0, G_N_ELEMENTS(PIECES))]);
        char text[5] = "";
        for (int i = g_rand_int_range(random, 0, 5); i--;)
            text[i] = "abB ."[g_rand_int_range(random, 0, 5)];
        g_autoptr(GRegex) valid = g_regex_new(pattern->str, 0, 0, NULL);
        if (!valid)
            continue;
        g_autofree char *condition = g_strdup_printf("{x: {pattern: '%s'}}", pattern->str);
        g_autofree char *arguments = g_strdup_printf("{'x': '%s'}", text);
        TvTruth expected = TV_TRUTH_YES;
        if (!g_regex_match(valid, text, 0, NULL))
            expected = g_regex_match_simple(pattern->str, g_strstrip(text), G_REGEX_CASELESS, 0)
                           ? TV_TRUTH_UNKNOWN
                           : TV_TRUTH_NO;
        if (truth_of(condition, arguments) != expected)
            fail_msg("%s of %s", condition, arguments);
    }
}

static void no_path_climbs_in_or_out(void **state G_GNUC_UNUSED)
{
    assert_truths("{under: /notes/drafts/}",
                  (Values){"'/notes/drafts'", "'/notes/drafts/A b.md'", "'//notes/./drafts//a'",
                           "'/notes/drafts/..a'", "'/notes/drafts/50%de'", "'/notes/drafts/é'"},
                  (Values){"'/notes'", "'/notes/drafts2/a'", "'/'", "'/etc/notes/drafts'"},
                  (Values){"'/notes/drafts/../a'", "'/tmp/../notes/drafts/a'", "'/notes/drafts/..'",
                           "'/notes/drafts/%2e%2e/a'", "'/notes/drafts/%252e%252e%2fa'",
                           "'/notes/drafts/..\\\\a'", "'/notes/drafts/．．/a'", "'/notes/DRAFTS/a'",
                           "'/notes/dr%61fts/a'", "'/notes/drafts/a%00'", "'drafts/a'", "'~/a'",
                           "''", "'/notes/drafts/.. '", "['/notes/drafts/a', '/etc']", "1",
                           "true"});
    assert_truths("{under: /api}", (Values){"'/api/a;b'", "'/api/...'"}, (Values){0},
                  (Values){"'/api/..;/admin'", "'/api/..%3B/admin'", "'/api/..?a'", "'/api/..#'"});
    assert_truths("{under: [/café, /b]}", (Values){"'/b/c'"}, (Values){"'/cafe'"},
                  (Values){"'/cafe\\u0301/a'"});
    assert_truths("{under: /}", (Values){"'/a'"}, (Values){0}, (Values){"'a'"});
}

static void a_host_counts_only_where_parsers_agree(void **state G_GNUC_UNUSED)
{
    assert_truths(
        "{host: [a.test, '*.b.test', '[::1]']}",
        (Values){"'https://a.test'", "'HTTP://A.TEST.:8/x?y@z'", "'a.test'", "'a.test:443'",
                 "'wss://x.y.b.test#f'", "'http://[0:0::1]:80/'", "'::1'", "'http://0x7f.1/'"},
        (Values){"'https://a.test.c.test/'", "'https://xa.test'", "'https://c.test/a.test'",
                 "'https://c.test#@a.test'", "'https://b.test'"},
        (Values){"'https://a.test@c.test/'", "'https://c.test\\\\@a.test'", "'https://a%2etest'",
                 "'https://a.test\\t.c.test'", "' https://a.test'", "'https:a.test'",
                 "'https:///a.test'", "'//a.test'", "'a.test/x'", "'https://ａ.test'",
                 "'https://a.test:1@c.test'", "'http://[::1'", "''", "1"});
}

static void a_missing_or_twice_spelt_argument_never_allows(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *condition, *arguments;
        TvTruth truth;
    } CASES[] = {
        {"{key: {equals: a}}", "{}", TV_TRUTH_UNKNOWN},
        {"{key: {equals: a}}", "{'key': 'a', 'Key': 'b'}", TV_TRUTH_UNKNOWN},
        {"{key: {equals: a}}", "{'key': 'b', '\\u212aey': 'a'}", TV_TRUTH_UNKNOWN},
        {"{key: {present: true, equals: a}}", "{}", TV_TRUTH_NO},
        {"{key: {present: true, equals: a}}", "{'KEY': 'a'}", TV_TRUTH_UNKNOWN},
        {"{key: {present: true}}", "{'key': []}", TV_TRUTH_YES},
        {"{key: {present: false}}", "{'key': null}", TV_TRUTH_YES},
        {"{a: {equals: 1}, b: {equals: 1}}", "{'a': 2}", TV_TRUTH_NO},
        {"{a: {equals: 1}, b: {equals: 1}}", "{'a': 1}", TV_TRUTH_UNKNOWN},
        {"{a.b: {equals: 1}}", "{'a': {'b': 1}}", TV_TRUTH_YES},
        {"{a.b: {equals: 1}}", "{'a': [{'b': 1}, {'b': 1}]}", TV_TRUTH_YES},
        {"{a.b: {equals: 1}}", "{'a': [{'b': 1}, {}]}", TV_TRUTH_UNKNOWN},
        {"{a.b: {present: true}}", "{'a': 'text that a server may parse'}", TV_TRUTH_UNKNOWN},
        {"{a.b: {present: true}}", "{'a': [{'b': 1}, {'b': 2}]}", TV_TRUTH_YES},
        {"{a.b: {present: true}}", "{'a': [{'b': 1}, {}]}", TV_TRUTH_UNKNOWN},
        {"{a.0: {equals: git}}", "{'a': ['git', 'log']}", TV_TRUTH_YES},
        {"{a.2: {equals: git}}", "{'a': ['git', 'log']}", TV_TRUTH_UNKNOWN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        if (truth_of(CASES[i].condition, CASES[i].arguments) != CASES[i].truth)
            fail_msg("%s of %s", CASES[i].condition, CASES[i].arguments);
}

static void the_strongest_rule_wins_in_any_order(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    for (int round = 0; round < 200; round++) {
        const int otherwise = g_rand_int_range(random, 0, 3);
        g_autoptr(GString) policy = g_string_new(NULL);
        g_string_printf(policy, "{default: %s, rules: [", tv_ruling_names[otherwise]);
        int strongest = -1;
        for (int i = g_rand_int_range(random, 0, 6); i > 0; i--) {
            const int ruling = g_rand_int_range(random, 0, 3);
            const bool applies = g_rand_boolean(random);
            g_string_append_printf(policy, "{name: r%d, effect: %s, tools: %s},", i,
                                   tv_ruling_names[ruling], applies ? "'ex*'" : "run_code");
            strongest = applies ? MAX(strongest, ruling) : strongest;
        }
        g_autofree char *expected =
            g_strconcat(tv_ruling_names[strongest < 0 ? otherwise : strongest], " by ", NULL);
        assert_outcome(g_string_append(policy, "]}")->str, "{'tool': 'exec'}", expected);
    }
}

static void nothing_weakens_a_default_of_deny_by_accident(void **state G_GNUC_UNUSED)
{
    const char *policy = "{default: deny, rules: [{name: l, limit: 1/1m, effect: ask},"
                         " {name: r, effect: ask, when: {x: {equals: a}}}]}";
    assert_outcome(policy, "{'tool': 'a__b', 'arguments': {'x': 'a'}}", "ask by r");
    assert_outcome(policy, "{'tool': 'a__b'}", "deny by default");
    assert_outcome(policy, "{'tool': 'a__b', 'taint': ['private', 'untrusted', 'outward']}",
                   "deny by default");
}

static void rules_choose_by_caller_tool_and_taint(void **state G_GNUC_UNUSED)
{
    static const char *const CASES[][3] = {
        {"tenants: [a, b]", "'tool': 'exec', 'tenant': 'b'", "'tool': 'exec', 'tenant': 'c'"},
        {"subjects: '*@a'", "'tool': 'exec', 'subject': 'x@a'",
         "'tool': 'exec', 'subject': 'x@ab'"},
        {"groups: g", "'tool': 'exec', 'groups': ['f', 'g']", "'tool': 'exec'"},
        {"scopes: s", "'tool': 'exec', 'scopes': ['s']", "'tool': 'exec', 'groups': ['s']"},
        {"roles: agent", "'tool': 'exec'", "'tool': 'exec', 'role': 'operator'"},
        {"does: write", "'tool': 'write_file'", "'tool': 'read_file'"},
        {"servers: a", "'tool': 'a__b'", "'tool': 'exec'"},
        {"servers: a", "'tool': 'egress_connect', 'server': 'a'", "'tool': 'egress_connect'"},
        {"tools: a__Move", "'tool': 'a__mOVE'", "'tool': 'b__Move'"},
        {"operations: server_request", "'tool': 'a__b'", "'tool': 'exec'"},
        {"operations: secret_set", "'tool': 'secret_set'", "'tool': 'secret_list'"},
        {"tools: '*'", "'tool': 'exec', 'role': 'operator'", "'tool': 'secret_set'"},
        {"taint: [private, untrusted]", "'tool': 'exec', 'taint': ['untrusted', 'private']",
         "'tool': 'exec', 'taint': 'private'"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *policy =
            g_strdup_printf("{rules: [{name: r, effect: deny, %s}]}", CASES[i][0]);
        g_autofree char *named = g_strdup_printf("{%s}", CASES[i][1]);
        g_autofree char *other = g_strdup_printf("{%s}", CASES[i][2]);
        assert_outcome(policy, named, "deny by r");
        assert_outcome(policy, other, "allow by default");
    }
    g_autofree char *listed = tv_mcp_merged_name("a", "b.c");
    g_autofree char *copied =
        g_strdup_printf("{rules: [{name: r, effect: deny, tools: %s}]}", listed);
    assert_outcome(copied, "{'tool': 'a__b.c'}", "deny by r");
    const char *exact = "{default: deny, rules: [{name: r, effect: allow, tools: a__Get}]}";
    assert_outcome(exact, "{'tool': 'a__Get'}", "allow by r");
    assert_outcome(exact, "{'tool': 'a__get'}", "deny by default");
}

static void a_leak_is_asked_about_whatever_allows_the_tool(void **state G_GNUC_UNUSED)
{
    const char *leak = "{'tool': 'a__b', 'does': 'outward', 'taint': ['private', 'untrusted']}";
    assert_outcome("{rules: [{name: r, effect: allow}]}", leak, "ask by leak");
    assert_outcome("{leak: deny}", leak, "deny by leak");
    assert_outcome("{leak: allow}", leak, "allow by default");
    assert_outcome("{}", "{'tool': 'a__b', 'taint': ['private', 'untrusted']}", "allow by");
}

static void a_refusal_says_what_would_do(void **state G_GNUC_UNUSED)
{
    assert_outcome(
        "{rules: [{name: r, effect: deny, unless: {path: {under: /a}}, reason: Be neat}]}",
        "{'tool': 'a__b', 'arguments': {'path': '/a/../b'}}",
        "the policy's rule \"r\" refuses a__b unless path is under /a, and cannot tell, "
        "since path is not an absolute path without \"..\" (Be neat)");
    assert_outcome("{default: deny, rules: [{name: r, effect: allow, when: {n: {max: 5}}}]}",
                   "{'tool': 'a__b', 'arguments': {'n': '6'}}",
                   "the rule \"r\" allows it only when n is at most 5");
}

static void a_slip_in_a_rule_is_an_error_with_its_place(void **state G_GNUC_UNUSED)
{
    static const char *const CASES[][2] = {
        {"effect: deny", "needs a `name`"},
        {"name: r", "needs an `effect`"},
        {"name: leak, effect: deny", "built-in"},
        {"name: \"a\\e\", effect: deny", "visible characters"},
        {"name: r, effect: deny}, {name: r, effect: ask", "two rules are named r"},
        {"name: r, effect: block", "one of allow, ask, deny"},
        {"name: r, effect: deny, tool: exec", "did you mean \"tools\""},
        {"name: r, effect: deny, tools: exce", "the nearest is exec"},
        {"name: r, effect: deny, tools: move_file", "SERVER__move_file"},
        {"name: r, effect: deny, tools: approval_allow", "governs no tool"},
        {"name: r, effect: allow, tools: []", "is empty"},
        {"name: r, effect: allow, tools: ~", "has no value"},
        {"name: r, effect: allow, taint: []", "is empty"},
        {"name: r, effect: allow, when: {}", "expected a test for each"},
        {"name: r, effect: allow, when: {x: a}", "such as {equals: main}"},
        {"name: r, effect: allow, when: {x: {equals: ~}}", "has no value"},
        {"name: r, effect: allow, when: {x: {one_of: []}}", "is empty"},
        {"name: r, effect: allow, when: {x: {equals: [a]}}", "not a list"},
        {"name: r, effect: allow, when: {x: {pattern: '('}}", "not a regular expression"},
        {"name: r, effect: allow, when: {x: {max: '1,000'}}", "expected a number"},
        {"name: r, effect: allow, when: {x: {under: ~/a}}", "starts with /"},
        {"name: r, effect: allow, when: {x: {under: /a/*}}", "no .. or *"},
        {"name: r, effect: allow, when: {x: {host: 'https://a.test'}}", "no scheme"},
        {"name: r, limit: 10", "calls/time"},
        {"name: r, limit: 0/1m", "calls/time"},
        {"name: r, limit: 1/2d", "calls/time"},
        {"name: r, limit: 1/1m, effect: allow", "deny or ask"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *policy = g_strdup_printf("{rules: [{%s}]}", CASES[i][0]);
        g_autoptr(GError) error = NULL;
        assert_null(try_policy(policy, &error));
        assert_contains(error->message, "/config.yaml:1:");
        assert_refused(error, TV_ERROR_INVALID, CASES[i][1]);
    }
}

static bool lists(const char *policy, const char *server, const char *tool)
{
    g_autoptr(TvConfig) config = config_of(policy);
    const TvOperation relay = {"server_request", .no_tool = true};
    return tv_gate_lists(&(TvRequester){"acme", "owner", config},
                         server ? &relay : tv_operation_find(tool), server, tool);
}

static void only_what_is_never_allowed_is_hidden(void **state G_GNUC_UNUSED)
{
    assert_true(lists("{}", NULL, "exec"));
    assert_false(lists("{}", NULL, "approval_allow"));
    assert_false(lists("{}", NULL, "server_offer"));
    assert_false(lists("{default: deny}", NULL, "exec"));
    assert_true(lists("{default: deny, mode: record}", NULL, "exec"));
    assert_true(
        lists("{default: deny, rules: [{name: r, effect: ask, taint: private}]}", "a", "b"));
    assert_false(lists("{default: deny, rules: [{name: r, limit: 1/1s, effect: ask}]}", "a", "b"));
    assert_false(lists("{rules: [{name: r, effect: deny, tools: a__b}]}", "a", "b"));
    assert_true(lists("{rules: [{name: r, effect: deny, tools: a__b}]}", "a", "c"));
    assert_true(lists("{rules: [{name: r, effect: deny, subjects: other}]}", "a", "b"));
    assert_true(lists("{rules: [{name: r, effect: deny, when: {x: {min: 1}}}]}", "a", "b"));
    assert_true(lists("{rules: [{name: r, effect: deny, does: write}]}", "a", "b"));
    assert_false(lists("{rules: [{name: r, effect: deny, does: write}]}", NULL, "write_file"));
}

static bool admits(TvCallCounts *counts, const TvConfig *config, const char *subject, int64_t now)
{
    const TvPolicyCase call = tv_policy_case_of(&(TvRequester){"acme", subject}, TV_ROLE_AGENT,
                                                tv_operation_find("exec"));
    g_auto(TvJudgement) judgement = tv_policy_judge(config->policy, &call);
    return tv_call_counts_admit(counts, &judgement, NULL, now);
}

static void a_limit_admits_just_what_every_window_has_room_for(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvConfig) config =
        config_of("{rules: [{name: a, limit: 3/second}, {name: b, limit: 10 / 5s}]}");
    TvCallCounts *counts = tv_call_counts_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    int64_t admitted[2000];
    size_t count = 0;
    int64_t now = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(admitted); i++) {
        now += g_rand_int_range(random, 0, 400);
        const bool has_room = (count < 3 || admitted[count - 3] + 1000 <= now) &&
                              (count < 10 || admitted[count - 10] + 5000 <= now);
        assert_int_equal(admits(counts, config, "owner", now), has_room);
        if (has_room)
            admitted[count++] = now;
    }
    while (admits(counts, config, "owner", now))
        continue;
    assert_true(admits(counts, config, "other", now));
    assert_true(tv_call_counts_matter(counts, now + 4999));
    assert_false(tv_call_counts_matter(counts, now + 5000));
    tv_call_counts_free(counts);
}

static void the_digest_follows_meaning_and_not_layout(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvConfig) one = config_of("{default: deny, leak: ask}");
    g_autoptr(TvConfig) same = config_of("\n  leak: 'ask' # why\n  default: deny\n");
    g_autoptr(TvConfig) other = config_of("{default: deny, leak: deny}");
    assert_string_equal(one->policy->digest.hex, same->policy->digest.hex);
    assert_string_not_equal(one->policy->digest.hex, other->policy->digest.hex);
}

static void relayed_params_have_one_reading_and_keep_their_bytes(void **state G_GNUC_UNUSED)
{
    static const char *const CASES[][2] = {
        {"{'name': 'b', 'arguments': {'x': 1, 'x': 2}}", "duplicate"},
        {"{'name': 'b', 'arguments': {'x': 1, '\\u0078': 2}}", "duplicate"},
        {"{'name': 'b', 'name': 'c'}", "duplicate"},
        {"{'name': 'b', 'Arguments': {}}", "in another way"},
        {"{'name': 'b', 'argumentſ': {}}", "in another way"},
        {"{'name': 'b\\u0000c'}", "need a tool's"},
        {"{'name': 'b', 'arguments': 'text'}", "must be an object"},
        {"{'name': 'b', 'arguments': {100000000000000000000: 1}}", "JSON"},
        {"{'name': 'b', 'arguments': {'x': '\\", "JSON"},
        {"{'name': 'b', 'arguments': {'x': 1e999, 'y': '\\'1e999'}}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *params = g_strdelimit(g_strdup(CASES[i][0]), "'", '"');
        g_auto(TvIntent) intent = {0};
        g_autoptr(GError) error = NULL;
        assert_int_equal(tv_intent_relay(&intent, "a", "tools/call", params, &error), !CASES[i][1]);
        if (CASES[i][1]) {
            assert_refused(error, TV_ERROR_INVALID, CASES[i][1]);
            continue;
        }
        assert_string_equal(intent.tool, "a__b");
        assert_string_equal(intent.text, params);
        assert_json(intent.arguments, "{'x': '\\u00001e999', 'y': '\\'1e999'}");
    }
}

static void a_number_is_what_the_json_library_takes_for_one(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    for (int round = 0; round < 20000; round++) {
        char text[6] = "";
        for (int i = g_rand_int_range(random, 0, 6); i--;)
            text[i] = "-+.e0019"[g_rand_int_range(random, 0, 8)];
        json_error_t problem;
        g_autoptr(json_t) parsed = json_loads(text, JSON_DECODE_ANY, &problem);
        double value = 0;
        const TvNumberKind kind = tv_number_read(text, strlen(text), &value);
        assert_int_equal(kind != TV_NUMBER_NONE,
                         parsed || json_error_code(&problem) == json_error_numeric_overflow);
        assert_true(kind != TV_NUMBER_EXACT || value == json_number_value(parsed));
    }
}

static const TvPolicyCase READING = {"acme", "ada", "agent", .operation = "file_download",
                                     .tool = "read_file"};

static bool may_rename(const char *policy, const char *from, const char *to)
{
    g_autoptr(TvConfig) config = config_of(policy);
    return tv_subtree_check_rename(config->policy, &READING, from, to, NULL);
}

#define READ_RULE(keys) "rules: [{name: r, tools: [read_file], " keys "}]"
#define IF_SHUT "when: {path: {under: /a/shut}}"

static void a_rename_makes_nothing_easier_to_read(void **state G_GNUC_UNUSED)
{
    static const char *const GUARDS[] = {
        "{" READ_RULE("effect: deny, " IF_SHUT) "}",
        "{" READ_RULE("effect: ask, " IF_SHUT) "}",
        "{" READ_RULE("effect: deny, taint: [untrusted], " IF_SHUT) "}",
        "{default: deny, " READ_RULE("effect: allow, when: {path: {under: /b}}") "}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(GUARDS); i++) {
        assert_true(may_rename(GUARDS[i], "/b/f", "/b/g"));
        assert_true(may_rename(GUARDS[i], "/b/f", "/a/shut/f"));
        assert_true(may_rename(GUARDS[i], "/a/shut/f", "/a/shut/g"));
        assert_false(may_rename(GUARDS[i], "/a/shut/f", "/b/f"));
        assert_false(may_rename(GUARDS[i], "/a/shut/f", "../../b/f"));
        assert_false(may_rename(GUARDS[i], "../../a/shut/f", "/b/f"));
        assert_false(may_rename(GUARDS[i], "//a/./", "/b/a"));
    }
    assert_true(may_rename(GUARDS[0], "/a/shutter", "/b/f"));
    assert_false(may_rename("{" READ_RULE("effect: deny, unless: {path: {under: /b/open}}") "}",
                            "/a", "/b"));
    assert_true(may_rename("{default: ask}", "f", "g"));
    assert_true(may_rename("{mode: record, " READ_RULE("effect: deny, " IF_SHUT) "}", "/a", "/b"));
}

static void a_rule_about_a_tool_holds_for_those_that_do_the_same(G_GNUC_UNUSED void **state)
{
    static const char *const CASES[][2] = {
        {"agent_bash", "exec"},           {"agent_grep", "read_file"},
        {"command_start", "exec"},        {"command_kill", "process"},
        {"code_context_run", "run_code"}, {"file_download", "read_file"},
        {"file_upload", "write_file"},    {"file_walk", "list_files"},
        {"file_remove", "write_file"},    {"sandbox_inspect", "sandbox_list"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *call = g_strdup_printf("{'tool': '%s'}", CASES[i][0]);
        g_autofree char *policy =
            g_strdup_printf("{rules: [{name: shut, effect: deny, tools: %s}]}", CASES[i][1]);
        assert_outcome(policy, call, "deny by shut");
        assert_outcome("{rules: [{name: shut, effect: deny, tools: edit_file}]}", call, "allow by");
    }
}

static void a_case_has_its_own_tenants_servers(G_GNUC_UNUSED void **state)
{
    static const char POLICY[] =
        "{rules: [{name: stay-in, effect: deny, does: outward}]}\n"
        "tenants: {acme: {servers: {mail: {command: [x], labels: [outward]}}}}";
    assert_outcome(POLICY, "{'tool': 'mail__send', 'tenant': 'acme'}", "deny by stay-in");
    assert_outcome(POLICY, "{'tool': 'mail__send', 'tenant': 'other'}", "allow by default");
}

static void a_guard_with_no_value_is_an_error(G_GNUC_UNUSED void **state)
{
    static const char *const CASES[][2] = {
        {"\n  default: #deny", ":2:3: policy.default: has no value"},
        {"{}\nsigners:", ":2:1: signers: has no value"},
        {"{}\nisolation:", ":2:1: isolation: has no value"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(try_policy(CASES[i][0], &error));
        assert_refused(error, TV_ERROR_INVALID, CASES[i][1]);
    }
    assert_outcome("{default: deny, rules: }\npool:", "{'tool': 'exec'}", "deny by default");
}

int main(void)
{
    tv_operations_declare();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equality_sees_through_spelling),
        cmocka_unit_test(ranges_compare_only_exact_numbers),
        cmocka_unit_test(patterns_search_and_give_up_safely),
        cmocka_unit_test(a_pattern_finds_what_the_library_finds),
        cmocka_unit_test(no_path_climbs_in_or_out),
        cmocka_unit_test(a_host_counts_only_where_parsers_agree),
        cmocka_unit_test(a_missing_or_twice_spelt_argument_never_allows),
        cmocka_unit_test(the_strongest_rule_wins_in_any_order),
        cmocka_unit_test(nothing_weakens_a_default_of_deny_by_accident),
        cmocka_unit_test(rules_choose_by_caller_tool_and_taint),
        cmocka_unit_test(a_rule_about_a_tool_holds_for_those_that_do_the_same),
        cmocka_unit_test(a_case_has_its_own_tenants_servers),
        cmocka_unit_test(a_leak_is_asked_about_whatever_allows_the_tool),
        cmocka_unit_test(a_rename_makes_nothing_easier_to_read),
        cmocka_unit_test(a_refusal_says_what_would_do),
        cmocka_unit_test(a_slip_in_a_rule_is_an_error_with_its_place),
        cmocka_unit_test(a_guard_with_no_value_is_an_error),
        cmocka_unit_test(only_what_is_never_allowed_is_hidden),
        cmocka_unit_test(a_limit_admits_just_what_every_window_has_room_for),
        cmocka_unit_test(the_digest_follows_meaning_and_not_layout),
        cmocka_unit_test(relayed_params_have_one_reading_and_keep_their_bytes),
        cmocka_unit_test(a_number_is_what_the_json_library_takes_for_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
