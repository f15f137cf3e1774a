/* Says what each server of a config would run, inherit and be granted. */
#include "clients/judge.h"

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "clients/entry.h"
#include "clients/keys.h"
#include "config/project.h"

#include <stdlib.h>

#define NAME_MAX_SHOWN 500

/* Flags that give a VM nothing of the host's. Any other counts as a grant, so a new one is safe. */
#define HARMLESS_FLAGS                                                                             \
    "--(name|image|memory|cpus|disk|timeout|ttl|workdir|label|reset|setup|arg)|-m|-w"

typedef enum {
    HOST_COMMAND,
    TOOLVM_VARIABLE,
    UNREADABLE,
    TOOLVM_GRANT,
    PASSED_VARIABLE,
    REMOTE_SERVER,
    PLAIN_KEY,
    CONFINED,
    PROJECT_GRANT,
} Rule;

const char *const tv_level_names[] = {"note", "warning", "error", NULL};

const TvSurveyRule tv_survey_rules[] = {
    [HOST_COMMAND] = {"host-command", TV_LEVEL_ERROR, "A client would run a command on the host."},
    [TOOLVM_VARIABLE] = {"toolvm-variable", TV_LEVEL_ERROR,
                         "A variable changes which toolvm runs, or its config, state or trust."},
    [UNREADABLE] = {"unreadable", TV_LEVEL_ERROR, "What a config would run is unknown."},
    [TOOLVM_GRANT] = {"toolvm-grant", TV_LEVEL_WARNING,
                      "A toolvm line grants files, hosts or secrets, with no trust needed."},
    [PASSED_VARIABLE] = {"passed-variable", TV_LEVEL_WARNING,
                         "A server would get the value of one of the user's variables."},
    [REMOTE_SERVER] = {"remote-server", TV_LEVEL_WARNING,
                       "A client would connect to a server whose descriptions are not locked."},
    [PLAIN_KEY] = {"plain-key", TV_LEVEL_WARNING, "A config seems to hold a key in plain text."},
    [CONFINED] = {"confined", TV_LEVEL_NOTE, "A server would run under toolvm."},
    [PROJECT_GRANT] = {"project-grant", TV_LEVEL_NOTE,
                       "What a toolvm.yaml asks for. It does nothing until it is trusted."},
    {0},
};

/* What the findings are about. */
typedef struct {
    TvConfigSurvey *survey;
    const char *file;
    size_t line;
    const char *server;
} Subject;

G_GNUC_PRINTF(3, 4)
static void report(const Subject *subject, Rule id, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *message = tv_text_printable(text, G_MAXINT);
    g_autofree char *file = tv_text_printable(subject->file, PATH_MAX);
    g_autofree char *server =
        subject->server ? tv_text_printable(subject->server, NAME_MAX_SHOWN) : NULL;
    const TvSurveyRule *rule = &tv_survey_rules[id];
    json_array_append_new(subject->survey->findings,
                          json_pack("{ss sI ss* ss ss ss}", "file", file, "line",
                                    (json_int_t)MAX(subject->line, 1), "server", server, "rule",
                                    rule->id, "level", tv_level_names[rule->level], "message",
                                    message));
    subject->survey->worst = MAX(subject->survey->worst, rule->level);
}

void tv_judge_unreadable(TvConfigSurvey *survey, const char *name, const GError *problem)
{
    const char *place = strstr(problem->message, name);
    const bool has_line = place && place[strlen(name)] == ':';
    const size_t line = has_line ? strtoul(place + strlen(name) + 1, NULL, 10) : 0;
    survey->is_partial = true;
    report(&(Subject){survey, name, line}, UNREADABLE, "cannot be read: %s", problem->message);
}

static void judge_text(const Subject *subject, const char *label, const char *text, json_t *found)
{
    const TvSpan key = tv_key_find(label, text);
    if (tv_key_literal(key).size)
        report(subject, PLAIN_KEY, "holds a key in plain text, in %s", label ? label : "a value");
    tv_variables_find(text, found);
}

static void judge_texts(const Subject *subject, const json_t *texts, json_t *found)
{
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)texts, name, value) {
        if (json_is_string(value))
            judge_text(subject, name, json_string_value(value), found);
        else
            json_array_append_new(found, json_string(name));
    }
}

/* The default in ${NAME:-default} may be a key. */
static int length_before_default(const char *variable)
{
    const char *end = strstr(variable, ":-");
    return (int)(end ? (size_t)(end - variable) : strlen(variable));
}

static void judge_values(const Subject *subject, const TvClientEntry *entry)
{
    g_autoptr(json_t) found = json_array();
    for (size_t i = 0; i < json_array_size(entry->words); i++) {
        const char *value = NULL;
        g_autofree char *label = tv_word_label(entry->words, i, &value);
        judge_text(subject, label, value, found);
    }
    judge_texts(subject, entry->env, found);
    judge_texts(subject, entry->headers, found);
    if (entry->url)
        judge_text(subject, "its URL", entry->url, found);
    const char *header = NULL;
    json_t *variable = NULL;
    json_object_foreach (entry->header_variables, header, variable)
        json_array_append(found, variable);

    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < json_array_size(found); i++) {
        const char *name = tv_word(found, i);
        if (!g_hash_table_add(seen, (char *)name))
            continue;
        if (g_str_has_prefix(name, "command:"))
            report(subject, HOST_COMMAND, "has the editor run ${%s}", name);
        else if (!tv_text_fits(name, "workspaceFolder(Basename)?|userHome|pathSeparator|/"))
            report(subject, PASSED_VARIABLE, "gets your ${%.*s}", length_before_default(name),
                   name);
    }
}

static void judge_environment(const Subject *subject, const TvClientEntry *entry, bool is_toolvm)
{
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (entry->env, name, value) {
        if (!json_is_string(value))
            continue;
        g_autofree char *shown = tv_key_show(name, json_string_value(value));
        /* A name with "=" in it sets the variable that it starts with. */
        if (is_toolvm && (tv_variable_steers_toolvm(name) || strchr(name, '=')))
            report(subject, TOOLVM_VARIABLE, "steers toolvm itself with %s=%s", name, shown);
        else
            report(subject, is_toolvm ? CONFINED : HOST_COMMAND, "is started with %s=%s", name,
                   shown);
    }
    const char *file = tv_json_text(entry->value, "envFile");
    if (file)
        report(subject, is_toolvm ? TOOLVM_VARIABLE : PASSED_VARIABLE, "gets the variables in %s%s",
               file, is_toolvm ? ", which may steer toolvm" : "");
    const char *folder = tv_json_text(entry->value, "cwd");
    if (folder)
        report(subject, is_toolvm ? TOOLVM_GRANT : HOST_COMMAND, "starts in %s", folder);
}

static bool may_lead_out(const char *project, const char *word)
{
    g_autofree char *path = g_canonicalize_filename(word, project);
    g_autofree char *real = realpath(path, NULL);
    return tv_text_fits(word, "~.*|.*\\$\\{(userHome|pathSeparator|/|workspaceFolder.*)\\}.*") ||
           (!tv_path_within(real ? real : path, project) &&
            !tv_text_fits(real ? real : path, "(/usr)?/s?bin/.*"));
}

/* The file that a wrapped command names as its program is copied into its VM. */
static void judge_program(const Subject *subject, const TvClientEntry *entry, size_t start)
{
    const char *project = entry->project ? entry->project : subject->survey->root;
    if (tv_text_fits(tv_word(entry->words, start), "(.*/)?(npx|uvx|pipx|pnpx|bunx)"))
        return;
    for (size_t i = start; i < json_array_size(entry->words); i++) {
        g_autoptr(GString) word = g_string_new(tv_word(entry->words, i));
        g_string_replace(word, "${workspaceFolder}", project, 1);
        const char *equals = strchr(word->str, '=');
        if (may_lead_out(project, word->str) || (equals && may_lead_out(project, equals + 1))) {
            g_autofree char *shown = tv_key_show(NULL, tv_word(entry->words, i));
            report(subject, TOOLVM_GRANT, "may be given a copy of %s, from outside the folder",
                   shown);
        }
    }
}

static void judge_flag(const Subject *subject, const TvClientEntry *entry, const char *flag,
                       const char *value)
{
    const bool is_variable = tv_text_fits(flag, "-e|--env");
    if (is_variable && !strchr(value, '=') && !json_object_get(entry->env, value))
        report(subject, PASSED_VARIABLE, "gets your ${%s}", value);
    if (is_variable || tv_text_fits(flag, HARMLESS_FLAGS))
        return;
    const char *rest = NULL;
    g_autofree char *label = tv_text_label(value, &rest);
    g_autofree char *shown = tv_key_show(label, rest);
    report(subject, TOOLVM_GRANT, "is granted %s %.*s%s", flag, (int)(rest - value), value, shown);
}

/* Reads the flags as getopt does. Each of them takes a value. */
static void judge_flags(const Subject *subject, const TvClientEntry *entry)
{
    size_t at = 2;
    for (const char *word; (word = tv_word(entry->words, at)) && tv_text_fits(word, "-.+");) {
        at++;
        if (g_str_equal(word, "--"))
            break;
        const size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
        g_autofree char *flag = g_strndup(word, length);
        const char *value =
            word[length] ? word + length + (word[1] == '-') : tv_word(entry->words, at++);
        judge_flag(subject, entry, flag, value ? value : "");
    }
    const char *first = tv_word(entry->words, at);
    if (first && *first == '$' && !g_str_equal(tv_word(entry->words, at - 1), "--"))
        report(subject, TOOLVM_GRANT, "may be granted anything, since %s can become a flag", first);
    judge_program(subject, entry, at);
}

static void judge_command(const Subject *subject, const TvClientEntry *entry)
{
    g_autofree char *line = tv_key_show_command(entry->words);
    const bool is_toolvm = tv_command_is_toolvm(tv_word(entry->words, 0)) &&
                           tv_text_fits(tv_word(entry->words, 1), "wrap|mcp");
    if (is_toolvm) {
        report(subject, CONFINED, "runs in a microVM: %s", line);
        judge_flags(subject, entry);
    } else {
        report(subject, HOST_COMMAND,
               "runs on the host, with your files, network and the client's environment: %s", line);
    }
    judge_environment(subject, entry, is_toolvm);
}

static void judge_entry(const Subject *subject, const TvClientEntry *entry)
{
    if (entry->is_malformed) {
        subject->survey->is_partial = true;
        report(subject, UNREADABLE,
               "cannot be read: its command, arguments, variables, URL and headers must be text");
        return;
    }
    if (json_array_size(entry->words))
        judge_command(subject, entry);
    g_autofree char *url = entry->url ? tv_key_show(NULL, entry->url) : NULL;
    if (url)
        report(subject, REMOTE_SERVER, "connects to %s", url);
    const char *helper = tv_json_text(entry->value, "headersHelper");
    g_autofree char *shown = helper ? tv_key_show(NULL, helper) : NULL;
    if (shown)
        report(subject, HOST_COMMAND, "runs on the host, to make its headers: %s", shown);
    judge_values(subject, entry);
}

static bool judge_client(TvConfigSurvey *survey, const char *name, GBytes *content, GError **error)
{
    g_autofree char *path = g_build_filename(survey->root, name, NULL);
    g_autoptr(TvDocument) document = tv_document_parse(name, content, error);
    g_autoptr(GPtrArray) entries = document ? tv_client_entries_read(document, path, error) : NULL;
    if (!entries)
        return false;
    for (guint i = 0; i < entries->len; i++) {
        const TvClientEntry *entry = entries->pdata[i];
        judge_entry(&(Subject){survey, name, entry->line, entry->name}, entry);
    }
    /* Gemini CLI's, in its new and old form. */
    static const char *const COMMANDS[][3] = {{"mcp", "serverCommand"}, {"mcpServerCommand"}};
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++) {
        const char *command = json_string_value(tv_document_get(document, COMMANDS[i]));
        g_autofree char *shown = command ? tv_key_show(NULL, command) : NULL;
        if (shown)
            report(&(Subject){survey, name, tv_document_line(document, COMMANDS[i])}, HOST_COMMAND,
                   "runs on the host, as a server: %s", shown);
    }
    const char *const inputs_path[] = {"inputs", NULL};
    const json_t *inputs = tv_document_get(document, inputs_path);
    const Subject subject = {survey, name, tv_document_line(document, inputs_path)};
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *command = tv_json_text(json_array_get(inputs, i), "command");
        if (command)
            report(&subject, HOST_COMMAND, "an input has the editor run its command %s", command);
    }
    return true;
}

static void judge_setting(const Subject *subject, const char *key, const char *name,
                          const json_t *value)
{
    const bool is_line = json_is_array(value) && tv_text_fits(key, "command|args");
    const char *member = NULL;
    const json_t *inner = NULL;
    json_object_foreach ((json_t *)value, member, inner)
        judge_setting(subject, key, member, inner);
    for (size_t i = 0; !is_line && i < json_array_size(value); i++)
        judge_setting(subject, key, NULL, json_array_get(value, i));
    if (!is_line && (json_is_array(value) || json_is_object(value)))
        return;
    g_autofree char *text = is_line ? tv_key_show_command(value) : NULL;
    if (!text)
        text = json_is_string(value) ? tv_key_show(name, json_string_value(value))
                                     : tv_json_dump(value);
    report(subject, PROJECT_GRANT, "%s: %s%s%s", key, name ? name : "", name ? "=" : "", text);
}

/* Every setting, so that none that is added later can go unseen. */
static void judge_settings(const Subject *subject, json_t *settings)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (settings, key, value)
        judge_setting(subject, key, NULL, value);
}

static size_t line_of(const TvYaml *yaml, const json_t *section, const char *key)
{
    g_autofree char *place =
        tv_yaml_place(yaml, json_object_iter_key(json_object_iter_at((json_t *)section, key)));
    return place ? strtoul(place + 1, NULL, 10) : 0;
}

static bool judge_project(TvConfigSurvey *survey, const char *name, GBytes *content, GError **error)
{
    g_autofree char *path = g_build_filename(survey->root, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(TvConfig) blank = tv_config_load("/dev/null", error);
    g_autoptr(TvConfig) own = blank ? tv_project_join(blank, folder, content, error) : NULL;
    g_autoptr(TvYaml) yaml =
        own && tv_project_check_paths(own, error) ? tv_yaml_parse("", content, error) : NULL;
    if (!yaml)
        return false;
    const json_t *top = tv_yaml_root(yaml);
    g_autoptr(json_t) grant = tv_grant_to_json(own->sandbox);
    judge_settings(&(Subject){survey, name, line_of(yaml, top, "sandbox"), "each sandbox"}, grant);
    for (guint i = 0; i < own->servers->len; i++) {
        const TvServerSpec *spec = own->servers->pdata[i];
        const Subject subject = {
            survey, name, line_of(yaml, json_object_get(top, "servers"), spec->name), spec->name};
        g_autoptr(json_t) settings = tv_server_spec_settings(spec);
        if (survey->user && tv_server_list_find(survey->user->servers, spec->name))
            report(&subject, PROJECT_GRANT, "is ignored while your config has a server so named");
        judge_settings(&subject, settings);
    }
    return true;
}

void tv_judge_file(TvConfigSurvey *survey, const char *name, GBytes *content)
{
    g_autoptr(GError) problem = NULL;
    const bool is_projects = tv_text_fits(name, ".*\\.ya?ml");
    if (!(is_projects ? judge_project : judge_client)(survey, name, content, &problem))
        tv_judge_unreadable(survey, name, problem);
}
