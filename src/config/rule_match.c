/* What one rule allows. */
#include "config/rule.h"

static bool may_be_public(const char *host)
{
    TvAddress address;
    return tv_address_parse(host, &address) ? tv_address_scope(&address) == TV_SCOPE_PUBLIC
                                            : !tv_host_is_local(host);
}

bool tv_host_pattern_matches(const char *pattern, const char *host)
{
    if (g_str_equal(pattern, "*"))
        return may_be_public(host);
    if (*pattern == '*')
        return g_str_has_suffix(host, pattern + 1);
    return g_str_equal(pattern, host) || (tv_host_is_local(pattern) && tv_host_is_local(host));
}

/* Only the last "*" is ever tried again, so no path makes this slow, as it can GPatternSpec. */
static bool glob_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL;
    const char *retry = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

static bool allows_method(const TvRule *rule, const char *method)
{
    const char *const *methods = (const char *const *)rule->methods;
    return !methods || g_strv_contains(methods, method) ||
           (g_str_equal(method, "HEAD") && g_strv_contains(methods, "GET"));
}

static uint16_t port_for(const TvRule *rule, TvScheme scheme)
{
    const uint16_t usual = scheme == TV_SCHEME_HTTPS ? 443 : 80;
    return rule->port ? rule->port : usual;
}

/* A tunnel carries HTTP and HTTPS as well. */
static bool allows_port(const TvRule *rule, TvScheme scheme, uint16_t port)
{
    return (rule->schemes & (scheme | TV_SCHEME_TCP)) && port_for(rule, scheme) == port;
}

bool tv_rule_matches(const TvRule *rule, const TvTarget *target)
{
    if (rule->is_preset || !tv_host_pattern_matches(rule->host, target->host))
        return false;
    if (!target->scheme)
        return !target->method && (allows_port(rule, TV_SCHEME_HTTP, target->port) ||
                                   allows_port(rule, TV_SCHEME_HTTPS, target->port));
    if (!allows_port(rule, target->scheme, target->port))
        return false;
    return !target->method || (allows_method(rule, target->method) &&
                               (!rule->path || (glob_matches(rule->path, target->path) &&
                                                !tv_path_may_climb(target->path))));
}

static bool covers_methods(const TvRule *wide, const TvRule *narrow)
{
    for (char **method = narrow->methods; method && *method; method++)
        if (!allows_method(wide, *method))
            return false;
    return narrow->methods || !wide->methods;
}

bool tv_rule_covers(const TvRule *wide, const TvRule *narrow)
{
    for (unsigned scheme = TV_SCHEME_HTTP; scheme <= TV_SCHEME_TCP; scheme *= 2)
        if ((narrow->schemes & scheme) && !allows_port(wide, scheme, port_for(narrow, scheme)))
            return false;
    /* A "*" of the narrow rule is taken as a character, which only a "*" of the wide one matches.
     */
    return tv_host_pattern_matches(wide->host, narrow->host) && covers_methods(wide, narrow) &&
           (!wide->path || (narrow->path && glob_matches(wide->path, narrow->path)));
}

TvScope tv_rule_scope(const TvRule *rule)
{
    TvAddress address;
    if (*rule->host == '*')
        return TV_SCOPE_PUBLIC;
    return tv_address_parse(rule->host, &address) && !tv_host_is_local(rule->host)
               ? TV_SCOPE_LITERAL
               : TV_SCOPE_NAMED;
}
