/* Guesses which parts of a client's config are keys, and which host a key is for. */
#include "clients/keys.h"

#include "base/text.h"
#include "clients/entry.h"
#include "config/secret.h"

#define SHOWN_MAX G_MAXINT /* nothing is cut, since what is cut could be what matters */

#define KEY_LABEL                                                                                  \
    "(?i)(?:.*[^a-z])?(?:[a-z]*(?:token|secret|password)|(?:api|access|private)?key|passwd|pass|"  \
    "pwd|pat|auth|authorization|credentials?|cookie|dsn)(?:[^a-z].*)?"
#define NO_KEY_LABEL                                                                               \
    "(?i).*[^a-z](?:file|path|dir|folder|url|uri|host|name|id|type|mode|method|limit|header)|PWD"
#define NO_KEY_VALUE                                                                               \
    "(?i)|true|false|yes|no|on|off|none|[0-9]{1,5}|(?:~|\\.\\.?)?/[^+=]*|--?[a-z].*"

/* Each has the key as its one group. */
#define KEY_INSIDE                                                                                 \
    "(?|\\b(?:Bearer|Basic) +(\\$\\{[^${}]+\\}|[\\w$.~+/=-]{6,})"                                  \
    "|://[^/:@\\s]*:([^/@\\s]+)@"                                                                  \
    "|(?i:[?&;\\s][\\w-]{0,32}(?:key|token|secret|password)=)([^&;\\s\"]+)"                        \
    "|(?i:\"[\\w-]{0,32}(?:api_?key|token|secret|password)\" *: *\")([^\"\\s]+)"                   \
    "|(?i:\\s--[\\w-]{0,32}(?:key|token|secret|password) +)(\\w[^&;\\s\"]*)"                       \
    "|\\b((?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[a-z]-|ntn_|hf_|AKIA|AIza)"          \
    "[\\w-]{16,})"                                                                                 \
    "|(\\$(?i:\\{[\\w:-]{0,64}(?:token|secret|key|password)\\}|\\w{0,64}(?:token|secret|key)\\b))" \
    ")"

static const struct {
    const char *word, *host;
} SERVICES[] = {
    {"airtable", "api.airtable.com"},
    {"anthropic", "api.anthropic.com"},
    {"brave", "api.search.brave.com"},
    {"cloudflare", "api.cloudflare.com"},
    {"context7", "context7.com"},
    {"exa", "api.exa.ai"},
    {"figma", "api.figma.com"},
    {"firecrawl", "api.firecrawl.dev"},
    {"gh|github", "api.github.com"},
    {"gitlab", "gitlab.com"},
    {"hf|huggingface", "huggingface.co"},
    {"linear", "api.linear.app"},
    {"notion", "api.notion.com"},
    {"openai", "api.openai.com"},
    {"perplexity", "api.perplexity.ai"},
    {"sentry", "sentry.io"},
    {"slack", "slack.com"},
    {"stripe", "api.stripe.com"},
    {"tavily", "api.tavily.com"},
};

const char *tv_service_host(const char *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SERVICES); i++) {
        g_autofree char *pattern =
            g_strdup_printf("(?i)(.*[^a-z0-9])?(%s)([^a-z0-9].*)?", SERVICES[i].word);
        if (tv_text_fits(text, pattern))
            return SERVICES[i].host;
    }
    return NULL;
}

bool tv_key_needs_exposing(const char *name)
{
    return tv_text_fits(name, "(?i).*(PASS|PWD|PRIVATE_?KEY|SIGNING|SECRET$|DSN).*|AWS_.*");
}

static TvSpan find_inside(const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;
    int start = 0;
    int end = 0;
    for (g_regex_match(tv_pattern(KEY_INSIDE), text, 0, &match);
         g_match_info_matches(match) && g_match_info_fetch_pos(match, 1, &start, &end);
         g_match_info_next(match, NULL))
        if (!g_str_has_prefix(text + start, TV_PLACEHOLDER_PREFIX))
            return (TvSpan){text + start, (size_t)(end - start)};
    return (TvSpan){0};
}

TvSpan tv_key_find(const char *label, const char *text)
{
    const TvSpan inside = find_inside(text);
    const bool is_labelled = tv_text_fits(label, KEY_LABEL) && !tv_text_fits(label, NO_KEY_LABEL) &&
                             !tv_text_fits(text, NO_KEY_VALUE) &&
                             !strstr(text, TV_PLACEHOLDER_PREFIX);
    /* A shape that starts the text may be only the start of the key. */
    return is_labelled && (!inside.size || inside.bytes == text) ? tv_span_of(text) : inside;
}

char *tv_text_label(const char *text, const char **value)
{
    *value = text;
    if (!tv_text_fits(text, "[\\w.-]+=.*|(?i:x-[\\w-]+|authorization):.*|[\\w-]+: .*"))
        return NULL;
    const size_t length = strcspn(text, "=:");
    *value += length + 1 + strspn(text + length + 1, " ");
    return g_strndup(text, length);
}

char *tv_word_label(const json_t *words, size_t index, const char **value)
{
    const char *before = index ? tv_word(words, index - 1) : NULL;
    g_autofree char *label = tv_text_label(tv_word(words, index), value);
    if (!label && tv_text_fits(before, "--?[\\w.-]+"))
        label = g_strdup(before);
    /* toolvm's own flags name a secret, and do not hold it. */
    const bool names_secret = tv_text_fits(label, "--expose-secret") ||
                              (tv_text_fits(label, "--secret") && strchr(*value, '@'));
    return names_secret ? NULL : g_steal_pointer(&label);
}

TvSpan tv_key_literal(TvSpan key)
{
    g_autofree char *text = tv_span_copy(key);
    if (tv_text_fits(text, "\\$\\{\\w+:-[^${}]+\\}")) {
        const size_t start = strcspn(text, ":") + strlen(":-");
        return (TvSpan){key.bytes + start, key.size - start - 1};
    }
    return tv_text_fits(text, "\\$.*|.*\\$[{(].*") ? (TvSpan){key.bytes} : key;
}

/* A script must not pass for a key, so hiding ends at any of `stops`. */
static void append_hidden(GString *out, const char *label, const char *text, const char *stops)
{
    for (TvSpan key; (key = tv_key_find(label, text)).size; label = NULL) {
        const TvSpan literal = tv_key_literal(key);
        const size_t hidden = MIN(literal.size, strcspn(literal.bytes, stops));
        const char *start = hidden ? literal.bytes : key.bytes + key.size;
        g_string_append_len(out, text, start - text);
        g_string_append(out, hidden ? "***" : "");
        text = start + hidden;
    }
    g_string_append(out, text);
}

char *tv_key_show(const char *label, const char *text)
{
    g_autoptr(GString) hidden = g_string_new(NULL);
    append_hidden(hidden, label, text, ";|`");
    return tv_text_printable(hidden->str, SHOWN_MAX);
}

char *tv_key_show_command(const json_t *words)
{
    GString *line = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = tv_word(words, i);
        const char *value = NULL;
        g_autofree char *label = tv_word_label(words, i, &value);
        g_autoptr(GString) hidden = g_string_new_len(word, value - word);
        append_hidden(hidden, label, value, ";|`&<>()[ \t\n");
        g_autofree char *safe = tv_text_printable(hidden->str, SHOWN_MAX);
        g_autofree char *quoted =
            tv_text_fits(safe, "[\\w@%+=:,./*~${}-]+") ? g_strdup(safe) : g_shell_quote(safe);
        g_string_append_printf(line, "%s%s", i ? " " : "", quoted);
    }
    return g_string_free(line, false);
}
