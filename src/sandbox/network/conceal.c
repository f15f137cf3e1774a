/* Keeps a secret that a guest knows out of what is recorded of its traffic. */
#include "sandbox/network/conceal.h"

static bool encodes(const char *text, char byte)
{
    return text[0] == '%' && g_ascii_isxdigit(text[1]) && g_ascii_isxdigit(text[2]) &&
           g_ascii_xdigit_value(text[1]) * 16 + g_ascii_xdigit_value(text[2]) == (guchar)byte;
}

/* How much of the text's start spells the value; 0 if it does not. */
static size_t match(const char *text, const char *value)
{
    const char *at = text;
    for (; *value; value++) {
        if (encodes(at, *value))
            at += 3;
        else if (g_ascii_tolower(*at) == g_ascii_tolower(*value))
            at++;
        else
            return 0;
    }
    return (size_t)(at - text);
}

void tv_conceal(GString *text, const char *value, const char *name)
{
    g_autofree char *original = g_strdup(text->str);
    const size_t whole = strlen(value);
    g_string_truncate(text, 0);
    for (const char *at = original; *at;) {
        size_t length = match(at, value);
        /* A value that itself holds "%25" would be misread above. */
        if (!length && g_ascii_strncasecmp(at, value, whole) == 0)
            length = whole;
        if (length)
            g_string_append_printf(text, "[%s]", name);
        else
            g_string_append_c(text, *at);
        at += MAX(length, 1);
    }
}
