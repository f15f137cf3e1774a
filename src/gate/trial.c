/* Tries a made-up call against a policy. */
#include "gate/trial.h"

#include "base/json.h"
#include "base/text.h"
#include "config/spelling.h"
#include "gate/authorize.h"

typedef struct {
    char *name, *tool, *server, *tenant, *subject, *rule;
    json_t *arguments, *groups, *scopes;
    int role, does, expect; /* -1 when not stated */
    TvLabels taint;
} Trial;

static void clear_trial(Trial *trial)
{
    char *texts[] = {trial->name,   trial->tool,    trial->server,
                     trial->tenant, trial->subject, trial->rule};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    json_decref(trial->arguments);
    json_decref(trial->groups);
    json_decref(trial->scopes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trial, clear_trial)

/* Our YAML has only texts, and a call has numbers and flags too. */
static json_t *with_types(json_t *value)
{
    const char *text = json_string_value(value);
    if (text && (g_str_equal(text, "true") || g_str_equal(text, "false") ||
                 tv_number_read(text, strlen(text), NULL) != TV_NUMBER_NONE)) {
        g_autofree char *wrapped = g_strconcat("[", text, "]", NULL);
        g_autoptr(json_t) list = tv_intent_parse(wrapped, NULL);
        return json_incref(json_array_get(list, 0));
    }
    json_t *typed = json_copy(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set_new(typed, i, with_types(json_array_get(value, i)));
    for (void *at = json_object_iter(typed); at; at = json_object_iter_next(typed, at))
        json_object_iter_set_new(typed, at, with_types(json_object_iter_value(at)));
    return typed;
}

static bool read_arguments(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                           GError **error)
{
    json_t **arguments = field;
    g_autoptr(GError) failure = NULL;
    *arguments = json_is_string(setting->value)
                     ? tv_intent_parse(json_string_value(setting->value), &failure)
                     : with_types((json_t *)setting->value);
    return json_is_object(*arguments) ||
           tv_setting_fail(setting, error, "expected an object, such as {\"path\": \"/a\"}%s%s",
                           failure ? ": " : "", failure ? failure->message : "");
}

static bool read_text(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *list,
                      GError **error)
{
    g_autofree char *text = tv_setting_text(setting, error);
    if (text)
        tv_json_add_text(list, text);
    return text != NULL;
}

static bool read_texts(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    return tv_setting_read_list(setting, read_text, key, *(json_t **)field = json_array(), error);
}

static bool read_choice(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    const char *const *names = g_str_equal(key->name, "role")   ? tv_role_names
                               : g_str_equal(key->name, "does") ? tv_effect_names
                                                                : tv_ruling_names;
    return (*(int *)field = tv_setting_choice(setting, names, error)) >= 0;
}

#define FIELD(member) offsetof(Trial, member)

static const TvKey KEYS[] = {
    {"name", tv_setting_read_name, FIELD(name)},
    {"tool", tv_setting_read_name, FIELD(tool)},
    {"arguments", read_arguments, FIELD(arguments)},
    {"server", tv_setting_read_name, FIELD(server)},
    {"does", read_choice, FIELD(does)},
    {"taint", tv_labels_read, FIELD(taint)},
    {"tenant", tv_setting_read_name, FIELD(tenant)},
    {"subject", tv_setting_read_name, FIELD(subject)},
    {"groups", read_texts, FIELD(groups)},
    {"scopes", read_texts, FIELD(scopes)},
    {"role", read_choice, FIELD(role)},
    {"expect", read_choice, FIELD(expect)},
    {"rule", tv_setting_read_name, FIELD(rule)},
    {0},
};

/* Fills in what the gate would know of the tool. */
static bool identify(const TvConfig *config, Trial *trial, TvOperation *operation)
{
    const char *divider = strstr(trial->tool, "__");
    const TvOperation *own = tv_operation_find(trial->tool);
    if (own) {
        *operation = *own;
    } else if (g_strv_contains(tv_egress_names, trial->tool)) {
        *operation = (TvOperation){trial->tool, .effect = TV_EFFECT_OUTWARD};
        trial->taint |= g_str_equal(trial->tool, "egress_request") ? TV_LABEL_OUTWARD : 0;
    } else if (divider) {
        g_free(trial->server);
        trial->server = g_strndup(trial->tool, (size_t)(divider - trial->tool));
        const TvServerSpec *spec = tv_server_list_find(config->servers, trial->server);
        trial->taint |= spec ? spec->grant->labels & TV_LABEL_OUTWARD : 0;
        trial->taint |= trial->does == TV_EFFECT_OUTWARD ? TV_LABEL_OUTWARD : 0;
        *operation = (TvOperation){"server_request", .effect = trial->taint & TV_LABEL_OUTWARD
                                                                   ? TV_EFFECT_OUTWARD
                                                                   : TV_EFFECT_WRITE};
    }
    if (trial->does >= 0)
        operation->effect = (TvEffect)trial->does;
    return operation->name != NULL;
}

static json_t *describe_match(const TvMatch *match)
{
    g_autoptr(GString) note = g_string_new(NULL);
    tv_match_describe(match, note);
    return json_pack("{ss ss sb sb ss}", "name", match->rule->name, "effect",
                     tv_ruling_names[match->rule->ruling], "applies", match->applies, "counts",
                     match->counts, "note", note->str + (note->len > 0));
}

static json_t *judge(const TvPolicy *policy, const TvPolicyCase *call)
{
    g_auto(TvJudgement) judgement = tv_policy_judge(policy, call);
    g_autofree char *why = tv_judgement_words(&judgement);
    json_t *rules = json_array();
    for (guint i = 0; i < judgement.matches->len; i++)
        json_array_append_new(rules, describe_match(&g_array_index(judgement.matches, TvMatch, i)));
    return json_pack("{ss ss ss so}", "decision", tv_ruling_names[judgement.ruling], "rule",
                     tv_judgement_deciding(&judgement)->rule->name, "why", why, "rules", rules);
}

static json_t *decide(const TvConfig *config, const Trial *trial, const TvOperation *operation)
{
    const TvRole usual = operation->role == TV_ROLE_AGENT ? TV_ROLE_AGENT : TV_ROLE_OPERATOR;
    const TvRole role = trial->role < 0 ? usual : (TvRole)trial->role;
    const bool lacks_role =
        !tv_call_has_role(&(TvCall){.role = role, .is_local = true}, operation->role);
    if (lacks_role || operation->exempt)
        return json_pack("{ss ss s[]}", "decision", lacks_role ? "deny" : "allow", "why",
                         lacks_role ? "only the user may call it" : "no policy governs it",
                         "rules");
    g_autofree char *own_subject = g_strdup_printf("uid:%u", geteuid());
    const TvRequester by = {trial->tenant, trial->subject ? trial->subject : own_subject, config,
                            .groups = trial->groups, .scopes = trial->scopes};
    g_auto(TvIntent) intent = {0};
    tv_intent_init(&intent, operation, trial->arguments);
    tv_intent_restate(&intent,
                      &(TvCall){operation, .role = role, .by = by, .arguments = trial->arguments});
    TvPolicyCase call = tv_policy_case_of(&by, role, operation);
    call.tool = operation->judged_as ? intent.tool : trial->tool;
    call.server = trial->server;
    call.is_explained = true;
    call.labels = trial->taint;
    call.arguments = intent.arguments;
    return judge(config->policy, &call);
}

static void add_expectation(json_t *result, const Trial *trial)
{
    const char *ruling = tv_ruling_names[trial->expect];
    const bool passed = g_str_equal(tv_json_text(result, "decision"), ruling) &&
                        (!trial->rule || g_strcmp0(tv_json_text(result, "rule"), trial->rule) == 0);
    json_object_update_new(result, json_pack("{sb s{ss ss*}}", "passed", passed, "expected",
                                             "decision", ruling, "rule", trial->rule));
}

json_t *tv_trial_run(const TvConfig *config, const TvSetting *written, GError **error)
{
    g_auto(Trial) trial = {.role = -1, .does = -1, .expect = -1};
    TvOperation operation = {0};
    if (!tv_setting_read_section(written, KEYS, &trial, error))
        return NULL;
    if (!trial.tenant)
        trial.tenant = g_strdup(TV_TENANT_LOCAL);
    config = tv_config_for(config, trial.tenant);
    if (!trial.tool || !identify(config, &trial, &operation)) {
        tv_setting_set_error(written, error,
                             "expected a `tool` such as exec, egress_request or SERVER__TOOL");
        return NULL;
    }
    json_t *result = decide(config, &trial, &operation);
    json_object_set_new(result, "name", json_string(trial.name ? trial.name : trial.tool));
    if (trial.expect >= 0)
        add_expectation(result, &trial);
    return result;
}
