/* The normal form of hosts and paths. */
#include "config/target.h"

#include "config/address.h"

#define LABEL_MAX 63
/* Before IDNA, where one character may take four bytes. */
#define RAW_HOST_MAX (4 * TV_HOST_MAX + 4)
/* How often a chain of servers might decode one path. */
#define DECODINGS_MAX 3

static bool is_name(const char *name)
{
    if (strlen(name) > TV_HOST_MAX)
        return false;
    for (const char *label = name;; label++) {
        const size_t length = strspn(label, G_CSET_a_2_z G_CSET_DIGITS "-_");
        if (length == 0 || length > LABEL_MAX || (label[length] && label[length] != '.'))
            return false;
        /* A name that ends in a number is an address to some parsers, and not to others. */
        if (!label[length])
            return strspn(label, G_CSET_DIGITS) < length && !g_str_has_prefix(label, "0x");
        label += length;
    }
}

char *tv_host_normalize(const char *host)
{
    const size_t length = strlen(host);
    if (length == 0 || length > RAW_HOST_MAX || !g_utf8_validate(host, -1, NULL))
        return NULL;
    TvAddress address;
    if (strchr(host, ':')) {
        const bool bracketed = host[0] == '[' && host[length - 1] == ']';
        g_autofree char *bare = bracketed ? g_strndup(host + 1, length - 2) : g_strdup(host);
        return tv_address_parse(bare, &address) ? tv_address_format(&address) : NULL;
    }
    /* GLib's IDNA drops a last dot, but only sometimes. */
    g_autofree char *name =
        g_str_is_ascii(host) ? g_ascii_strdown(host, -1) : g_hostname_to_ascii(host);
    if (!name)
        return NULL;
    if (g_str_has_suffix(name, "."))
        name[strlen(name) - 1] = '\0';
    if (tv_address_parse(name, &address))
        return tv_address_format(&address);
    return is_name(name) ? g_steal_pointer(&name) : NULL;
}

bool tv_host_is_local(const char *host)
{
    return g_strv_contains((const char *const[]){"localhost", "127.0.0.1", "::1", NULL}, host);
}

/* The byte that "%XX" stands for, or -1. */
static int escaped_byte(const char *text)
{
    return text[0] == '%' && g_ascii_isxdigit(text[1]) && g_ascii_isxdigit(text[2])
               ? g_ascii_xdigit_value(text[1]) * 16 + g_ascii_xdigit_value(text[2])
               : -1;
}

static bool is_among(int byte, const char *marks)
{
    return g_ascii_isalnum(byte) || (byte && strchr(marks, byte));
}

/* RFC 3986, 6.2.2: only an unreserved character means the same with and without its escape. */
static char *normalize_escapes(const char *path, size_t length)
{
    g_autoptr(GString) normal = g_string_sized_new(length);
    for (size_t i = 0; i < length; i++) {
        const bool escaped = path[i] == '%';
        const int byte = escaped ? escaped_byte(path + i) : (uint8_t)path[i];
        if (byte < 0 || (!escaped && (byte <= ' ' || byte == 0x7f || byte == '#')))
            return NULL;
        if (is_among(byte, escaped ? "-._~" : "-._~/!$&'()*+,;=:@[]"))
            g_string_append_c(normal, (char)byte);
        else
            g_string_append_printf(normal, "%%%02X", (unsigned)byte);
        i += escaped ? 2 : 0;
    }
    return g_string_free(g_steal_pointer(&normal), false);
}

/* RFC 3986, 5.2.4. Empty segments stay, as they mean something to some servers. */
static char *remove_dot_segments(const char *path)
{
    GString *normal = g_string_new(NULL);
    while (*path) {
        const size_t length = 1 + strcspn(path + 1, "/");
        const bool stays = length == 2 && path[1] == '.';
        const bool climbs = length == 3 && g_str_has_prefix(path, "/..");
        if (climbs && normal->len)
            g_string_truncate(normal, (size_t)(strrchr(normal->str, '/') - normal->str));
        if (!stays && !climbs)
            g_string_append_len(normal, path, (ssize_t)length);
        else if (!path[length])
            g_string_append_c(normal, '/');
        path += length;
    }
    return g_string_free(normal, false);
}

char *tv_path_normalize(const char *path)
{
    const size_t length = strcspn(path, "?");
    g_autofree char *plain =
        *path == '/' && length <= TV_TARGET_PATH_MAX ? normalize_escapes(path, length) : NULL;
    return plain && strlen(plain) <= TV_TARGET_PATH_MAX ? remove_dot_segments(plain) : NULL;
}

/* In place. False if there was nothing to decode. A NUL ends a segment for some servers. */
static bool decode(char *path)
{
    char *out = path;
    const char *in = path;
    for (; *in; out++) {
        const int byte = escaped_byte(in);
        *out = (char)(byte < 0 ? *in : byte);
        if (byte == 0)
            *out = '/';
        in += byte < 0 ? 1 : 3;
    }
    *out = '\0';
    return out != in;
}

bool tv_path_may_climb(const char *path)
{
    g_autofree char *decoded = g_strdup(path);
    for (int times = 0; decode(decoded); times++)
        if (times == DECODINGS_MAX)
            return true;
    for (const char *dots = decoded; (dots = strstr(dots, "..")); dots++)
        if (dots > decoded && strchr("/\\", dots[-1]) &&
            ((uint8_t)dots[2] <= ' ' || strchr("/\\;?#", dots[2])))
            return true;
    return false;
}

bool tv_method_is_valid(const char *method)
{
    return g_ascii_isupper(*method) && strlen(method) <= TV_METHOD_MAX &&
           !method[strspn(method, G_CSET_A_2_Z "-")];
}

char *tv_target_format(const TvTarget *target)
{
    const bool secure = target->scheme == TV_SCHEME_HTTPS;
    GString *text = g_string_new(NULL);
    if (target->method)
        g_string_append_printf(text, "%s %s://", target->method, secure ? "https" : "http");
    g_string_append_printf(text, strchr(target->host, ':') ? "[%s]" : "%s", target->host);
    if (!target->method || target->port != (secure ? 443 : 80))
        g_string_append_printf(text, ":%u", target->port);
    if (target->method)
        g_string_append(text, target->path);
    return g_string_free(text, false);
}
