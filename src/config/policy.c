/* Reads the config's `policy:` section. */
#include "config/policy.h"

#include "base/json.h"

#define RULES_MAX 10000
#define EXPIRE_MS_MIN 100
#define WAIT_MS_MAX (INT64_C(24) * 3600 * 1000)

static bool read_either(const TvSetting *setting, const char *no, const char *yes, bool *field,
                        GError **error)
{
    const int choice = tv_setting_choice(setting, (const char *const[]){no, yes, NULL}, error);
    *field = choice == 1;
    return choice >= 0;
}

static bool read_mode(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                      GError **error)
{
    return read_either(setting, "enforce", "record", field, error);
}

static bool read_action(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                        GError **error)
{
    static const char *const ACTIONS[] = {[TV_SCAN_OFF] = "off",
                                          [TV_SCAN_FLAG] = "flag",
                                          [TV_SCAN_REDACT] = "redact",
                                          [TV_SCAN_BLOCK] = "block",
                                          NULL};
    const int choice = tv_setting_choice(setting, ACTIONS, error);
    *(TvScanAction *)field = choice < 0 ? TV_SCAN_BLOCK : (TvScanAction)choice;
    return choice >= 0;
}

#define ACTION(member)                                                                             \
    {                                                                                              \
#member, read_action, offsetof(TvScanActions, member)                                      \
    }

static bool read_arguments(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                           GError **error)
{
    static const TvKey KEYS[] = {ACTION(secrets), ACTION(credentials), {0}};
    return tv_setting_read_section(setting, KEYS, field, error);
}

static bool read_results(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                         GError **error)
{
    static const TvKey KEYS[] = {ACTION(secrets), ACTION(credentials), ACTION(orders), {0}};
    return tv_setting_read_section(setting, KEYS, field, error);
}

static bool read_requests(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                          GError **error)
{
    static const TvKey KEYS[] = {ACTION(secrets), ACTION(credentials), ACTION(exposed), {0}};
    TvScanActions *actions = field;
    if (!tv_setting_read_section(setting, KEYS, actions, error))
        return false;
    if (tv_json_text(setting->value, "secrets") && !tv_json_text(setting->value, "exposed"))
        actions->exposed = actions->secrets;
    return true;
}

#define FIELD(member) offsetof(TvPolicy, member)

static bool read_scan(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *policy,
                      GError **error)
{
    static const TvKey KEYS[] = {
        {"arguments", read_arguments, FIELD(scan.arguments)},
        {"results", read_results, FIELD(scan.results)},
        {"requests", read_requests, FIELD(scan.requests)},
        {0},
    };
    return tv_setting_read_section(setting, KEYS, policy, error);
}

static bool read_approvals(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *policy,
                           GError **error)
{
    static const TvKey KEYS[] = {
        {"wait", tv_setting_read_milliseconds, FIELD(approvals.wait_ms), 0, WAIT_MS_MAX},
        {"expire", tv_setting_read_milliseconds, FIELD(approvals.expire_ms), EXPIRE_MS_MIN,
         WAIT_MS_MAX},
        {"elicitation", tv_setting_read_flag, FIELD(approvals.elicitation)},
        {0},
    };
    return tv_setting_read_section(setting, KEYS, policy, error);
}

typedef struct {
    GPtrArray *rules;
    GHashTable *names;
} Reading;

static bool read_rule(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                      GError **error)
{
    Reading *reading = field;
    if (reading->rules->len == RULES_MAX)
        return tv_setting_fail(setting, error, "a policy has at most %d rules; join some",
                               RULES_MAX);
    TvPolicyRule *rule = tv_policy_rule_read(setting, error);
    if (!rule)
        return false;
    g_ptr_array_add(reading->rules, rule);
    return g_hash_table_add(reading->names, rule->name) ||
           tv_setting_fail(setting, error, "two rules are named %s; rename one", rule->name);
}

static bool read_rules(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    return tv_setting_read_list(setting, read_rule, key, &(Reading){*(GPtrArray **)field, names},
                                error);
}

bool tv_policy_read(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                    GError **error)
{
    static const TvKey KEYS[] = {
        {"default", tv_ruling_read, FIELD(otherwise)},
        {"mode", read_mode, FIELD(only_records)},
        {"rules", read_rules, FIELD(rules)},
        {"leak", tv_ruling_read, FIELD(leak)},
        {"record_arguments", tv_setting_read_flag, FIELD(record_arguments)},
        {"scan", read_scan},
        {"approvals", read_approvals},
        {0},
    };
    TvPolicy *policy = *(TvPolicy **)field;
    policy->is_stated = true;
    policy->digest = tv_digest_json(setting->value);
    return tv_setting_read_section(setting, KEYS, policy, error) &&
           tv_setting_refuse_blank(setting, "default", error);
}

TvPolicy *tv_policy_new(void)
{
    TvPolicy *policy = g_new(TvPolicy, 1);
    *policy = (TvPolicy){
        .leak = TV_RULING_ASK,
        .scan = {.arguments = {TV_SCAN_BLOCK, TV_SCAN_FLAG},
                 .results = {TV_SCAN_REDACT, TV_SCAN_FLAG, TV_SCAN_FLAG},
                 .requests = {TV_SCAN_BLOCK, TV_SCAN_FLAG, .exposed = TV_SCAN_FLAG}},
        .approvals = {.wait_ms = INT64_C(50) * 1000, .expire_ms = INT64_C(10) * 60 * 1000},
        .rules = g_ptr_array_new_with_free_func((GDestroyNotify)tv_policy_rule_free),
        .digest = tv_digest_bytes("{}", 2),
    };
    return policy;
}

void tv_policy_free(TvPolicy *policy)
{
    if (!policy)
        return;
    g_ptr_array_unref(policy->rules);
    g_free(policy);
}
