/* Reads a rule, and writes its normal form. */
#include "config/rule.h"

#include "base/text.h"
#include "config/preset.h"

#define QUOTED_MAX 120
#define WEB (TV_SCHEME_HTTP | TV_SCHEME_HTTPS)

static const struct {
    const char *prefix;
    unsigned schemes;
    uint16_t port;
} SCHEMES[] = {
    {"http://", TV_SCHEME_HTTP, 80},
    {"https://", TV_SCHEME_HTTPS, 443},
    {"tcp://", TV_SCHEME_TCP, 0},
    {"", WEB, 0},
};

#define refuse(error, ...) tv_fail(error, TV_ERROR_INVALID, __VA_ARGS__)

void tv_rule_free(TvRule *rule)
{
    g_free(rule->text);
    g_free(rule->host);
    g_strfreev(rule->methods);
    g_free(rule->path);
    g_free(rule);
}

static bool split_port(char *host, uint16_t *port, GError **error)
{
    char *colon = strrchr(host, ':');
    *port = 0;
    if (!colon || (colon != strchr(host, ':') && colon[-1] != ']'))
        return true;
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT16_MAX, &number, NULL))
        return refuse(error, "a port is one number from 1 to 65535");
    *colon = '\0';
    *port = (uint16_t)number;
    return true;
}

static bool check_host(const char *written, const char *normal, bool wild, GError **error)
{
    TvAddress address;
    if (strchr(written, '*'))
        return refuse(error, "a wildcard stands first, as in *.example.com; @public is the rule "
                             "for every public host");
    if (!normal)
        return refuse(error, "expected a host's name or address, such as example.com or [::1]");
    if (!tv_address_parse(normal, &address))
        return true;
    if (wild)
        return refuse(error, "an address takes no wildcard");
    return tv_address_scope(&address) != TV_SCOPE_NEVER ||
           refuse(error, "%s is no host's address; for this machine, write localhost", normal);
}

char *tv_host_pattern_parse(const char *text, uint16_t *port, GError **error)
{
    const bool wild = g_str_has_prefix(text, "*.");
    g_autofree char *written = g_strdup(wild ? text + 2 : text);
    if (!split_port(written, port, error))
        return NULL;
    g_autofree char *normal = tv_host_normalize(written);
    return check_host(written, normal, wild, error) ? g_strconcat(wild ? "*." : "", normal, NULL)
                                                    : NULL;
}

char *tv_host_pattern_format(const char *pattern, uint16_t port)
{
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, strchr(pattern, ':') ? "[%s]" : "%s", pattern);
    if (port)
        g_string_append_printf(text, ":%u", port);
    return g_string_free(text, false);
}

static bool read_methods(TvRule *rule, const char *list, GError **error)
{
    g_autofree char *upper = g_ascii_strup(list, -1);
    rule->methods = g_strsplit(upper, ",", -1);
    for (char **method = rule->methods; *method; method++)
        if (!tv_method_is_valid(g_strstrip(*method)))
            return refuse(error, "only methods may stand before a space, as in \"GET,POST "
                                 "https://example.com/*\"; give each rule separately");
    return true;
}

static bool read_path(TvRule *rule, const char *path, GError **error)
{
    if (!*path)
        return true;
    if (strpbrk(path, "?#"))
        return refuse(error, "rules do not see queries; leave out all from the \"%c\" on",
                      *strpbrk(path, "?#"));
    rule->path = tv_path_normalize(path);
    if (!rule->path || tv_path_may_climb(rule->path))
        return refuse(error, "its path has a stray \"%%\", a control character or a hidden \"..\"");
    if (g_str_equal(rule->path, "/*"))
        g_clear_pointer(&rule->path, g_free);
    return true;
}

static char *format(const TvRule *rule, size_t scheme)
{
    g_autofree char *methods = rule->methods ? g_strjoinv(",", rule->methods) : g_strdup("");
    g_autofree char *host =
        tv_host_pattern_format(rule->host, rule->port == SCHEMES[scheme].port ? 0 : rule->port);
    const char *any_path = rule->methods ? "/*" : "";
    return g_strconcat(methods, rule->methods ? " " : "", SCHEMES[scheme].prefix, host,
                       rule->path ? rule->path : any_path, NULL);
}

char *tv_rule_for_host(const TvRule *rule, const char *host)
{
    size_t scheme = 0;
    while (SCHEMES[scheme].schemes != rule->schemes)
        scheme++;
    TvRule moved = *rule;
    moved.host = (char *)host;
    return format(&moved, scheme);
}

static bool is_range(const char *host, const char *path)
{
    TvAddress address;
    return path && tv_address_parse(host, &address) &&
           g_ascii_string_to_unsigned(path + 1, 10, 0, 128, NULL, NULL);
}

static bool read_place(TvRule *rule, const char *text, GError **error)
{
    size_t scheme = 0;
    while (g_ascii_strncasecmp(text, SCHEMES[scheme].prefix, strlen(SCHEMES[scheme].prefix)) != 0)
        scheme++;
    rule->schemes = SCHEMES[scheme].schemes;
    text += strlen(SCHEMES[scheme].prefix);
    const char *path = text + strcspn(text, "/?#");
    g_autofree char *host = g_strndup(text, (size_t)(path - text));
    if (g_str_has_suffix(host, ":") && g_str_has_prefix(path, "//"))
        return refuse(error, "the schemes are http:// and https://, which WebSockets use too, and "
                             "tcp://HOST:PORT for all else");
    if (strchr(host, ','))
        return refuse(error, "a rule has one host and one port; give each rule separately");
    if (!(rule->host = tv_host_pattern_parse(host, &rule->port, error)) ||
        !read_path(rule, path, error))
        return false;
    if (rule->schemes == WEB && is_range(rule->host, rule->path))
        return refuse(error, "a range of addresses cannot be granted; name each address");
    if (rule->schemes == TV_SCHEME_TCP && (!rule->port || *path || rule->methods))
        return refuse(error, "write a tunnel as tcp://HOST:PORT, with no method or path");
    if (!rule->port)
        rule->port = SCHEMES[scheme].port;
    rule->text = format(rule, scheme);
    return strlen(rule->text) <= TV_RULE_BYTES_MAX ||
           refuse(error, "it is over %d bytes long", TV_RULE_BYTES_MAX);
}

static bool read_preset(TvRule *rule, const char *text, GError **error)
{
    rule->is_preset = true;
    rule->text = g_ascii_strdown(text, -1);
    if (g_strv_contains(tv_preset_names, rule->text))
        return true;
    g_autofree char *all = g_strjoinv(", ", (char **)tv_preset_names);
    return refuse(error,
                  "there is no such preset; did you mean %s? The presets, one to a rule, are %s",
                  tv_text_nearest(rule->text, tv_preset_names), all);
}

static bool read_rule(TvRule *rule, char *text, GError **error)
{
    if (strlen(text) > TV_RULE_BYTES_MAX)
        return refuse(error, "it is over %d bytes long", TV_RULE_BYTES_MAX);
    if (*text == '@')
        return read_preset(rule, text, error);
    char *space = strrchr(g_strdelimit(text, "\t", ' '), ' ');
    if (!space)
        return read_place(rule, text, error);
    *space = '\0';
    return read_methods(rule, text, error) && read_place(rule, space + 1, error);
}

static bool has_login(const char *text)
{
    /* A path may hold a "://" of its own. */
    const char *mark = strstr(text, "://");
    const char *host = mark && mark + 1 == strchr(text, '/') ? mark + 3 : text;
    return *text != '@' && host[strcspn(host, "@/")] == '@';
}

TvRule *tv_rule_parse(const char *text, GError **error)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    /* Not quoted, as it may hold a password. */
    if (has_login(trimmed)) {
        tv_set_error(error, TV_ERROR_INVALID,
                     "a rule holds no user or password; leave out all up to the \"@\", and grant "
                     "a secret instead");
        return NULL;
    }
    g_autoptr(TvRule) rule = g_new0(TvRule, 1);
    if (read_rule(rule, trimmed, error))
        return g_steal_pointer(&rule);
    g_autofree char *quoted = tv_text_printable(text, QUOTED_MAX);
    g_prefix_error(error, "\"%s\" is not a rule: ", quoted);
    return NULL;
}

TvRule *tv_rule_new_public(void)
{
    TvRule *rule = g_new(TvRule, 1);
    *rule = (TvRule){g_strdup("@public"), .schemes = WEB, .host = g_strdup("*")};
    return rule;
}
