/* Reads HTTPS_PROXY, HTTP_PROXY and NO_PROXY as curl does, and NO_PROXY's ports and "*." too. */
#include "sandbox/network/upstream.h"

#include "base/json.h"
#include "config/rule.h"

#define ADDRESS_BITS 128
#define IPV4_BITS 32

static const char *setting(const char *stated, const json_t *environment, const char *name)
{
    if (stated)
        return stated;
    g_autofree char *upper = g_ascii_strup(name, -1);
    const char *value = tv_json_text(environment, name);
    if (!value || !*value)
        value = tv_json_text(environment, upper);
    return value ? value : "";
}

static bool is_in_block(const char *host, const char *block)
{
    g_auto(GStrv) parts = g_strsplit(block, "/", 2);
    const unsigned width = strchr(block, ':') ? ADDRESS_BITS : IPV4_BITS;
    TvAddress address;
    TvAddress start;
    guint64 bits = 0;
    if (!tv_address_parse(host, &address) || !tv_address_parse(parts[0], &start) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, width, &bits, NULL))
        return false;
    for (size_t i = 0; i < ADDRESS_BITS - width + bits; i++)
        if ((address.bytes[i / 8] ^ start.bytes[i / 8]) & 0x80 >> i % 8)
            return false;
    return true;
}

static bool exempts(const char *entry, const TvTarget *target)
{
    if (g_str_equal(entry, "*"))
        return true;
    if (strchr(entry, '/'))
        return is_in_block(target->host, entry);
    entry += strspn(entry, "*.");
    uint16_t port = 0;
    g_autofree char *bare = tv_host_normalize(entry);
    g_autofree char *host = bare ? g_strdup(bare) : tv_host_pattern_parse(entry, &port, NULL);
    g_autofree char *ending = g_strconcat(".", host, NULL);
    return host && (!port || port == target->port) &&
           (g_str_equal(target->host, host) || g_str_has_suffix(target->host, ending));
}

static bool is_exempt(const char *list, const TvTarget *target)
{
    g_auto(GStrv) entries = g_strsplit_set(list, ", \t\r\n", -1);
    for (char **entry = entries; *entry; entry++)
        if (**entry && exempts(*entry, target))
            return true;
    return false;
}

/* The text may hold a password, so no message quotes it. */
static bool parse(const char *text, TvUpstream *upstream, GError **error)
{
    g_autofree char *url = g_strconcat(strstr(text, "://") ? "" : "http://", text, NULL);
    g_autoptr(GUri) parts = g_uri_parse(g_strstrip(url), G_URI_FLAGS_HAS_PASSWORD, NULL);
    if (!parts || !g_str_equal(g_uri_get_scheme(parts), "http") || !g_uri_get_host(parts) ||
        !(upstream->host = tv_host_normalize(g_uri_get_host(parts))))
        return tv_fail(error, TV_ERROR_HOST,
                       "the host's proxy is not of the form http://[USER:PASSWORD@]HOST[:PORT]; "
                       "mend HTTPS_PROXY and HTTP_PROXY, or set network.proxy in toolvm's config");
    upstream->port = g_uri_get_port(parts) > 0 ? (uint16_t)g_uri_get_port(parts) : 80;
    if (g_uri_get_user(parts))
        upstream->login = g_strconcat(g_uri_get_user(parts), ":", g_uri_get_password(parts), NULL);
    return true;
}

bool tv_upstream_choose(const TvNetworkConfig *config, const json_t *environment,
                        const TvTarget *target, TvUpstream *upstream, GError **error)
{
    const bool is_tunnel = target->scheme == TV_SCHEME_TCP;
    *upstream = (TvUpstream){.forwards = target->port == 80 && !is_tunnel};
    const char *proxy =
        setting(config->proxy, environment, upstream->forwards ? "http_proxy" : "https_proxy");
    /* A database's client would not use the proxy on the host either. */
    const bool direct = !*proxy || (is_tunnel && target->port != 443) ||
                        tv_host_is_local(target->host) ||
                        is_exempt(setting(config->no_proxy, environment, "no_proxy"), target);
    return direct || parse(proxy, upstream, error);
}

void tv_upstream_clear(TvUpstream *upstream)
{
    g_clear_pointer(&upstream->host, g_free);
    g_clear_pointer(&upstream->login, g_free);
}
