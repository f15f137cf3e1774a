/* The secrets of one request, as they are and inside Basic authentication. */
#include "egress/swap.h"

#include "proto/http.h"

#define BASIC "Basic "
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
/* Fewer digits would turn up by chance. */
#define ENCODED_MIN 8

TvSwap *tv_swap_new(void)
{
    TvSwap *swap = g_new(TvSwap, 1);
    *swap = (TvSwap){tv_replacer_new(), tv_replacer_new()};
    return swap;
}

void tv_swap_free(TvSwap *swap)
{
    tv_replacer_free(swap->outward);
    tv_replacer_free(swap->inward);
    g_free(swap);
}

/* The base64 digits that depend on `text` alone, when `lead` other bytes come before it. */
static char *encoded_core(const char *text, size_t lead)
{
    g_autofree char *led = g_strdup_printf("%*s%s", (int)lead, "", text);
    const size_t size = strlen(led);
    g_autofree char *encoded = g_base64_encode((const guchar *)led, size);
    const size_t first = (lead * 8 + 5) / 6;
    return g_strndup(encoded + first, MAX(size * 8 / 6, first) - first);
}

void tv_swap_add(TvSwap *swap, const char *placeholder, const char *value, bool send)
{
    if (send)
        tv_replacer_add(swap->outward, placeholder, value, UINT32_C(1) << swap->count);
    swap->count++;
    /* A server drops the space around a header's value before it echoes that. */
    g_autofree char *trimmed = g_strstrip(g_strdup(value));
    tv_replacer_add(swap->inward, value, placeholder, 0);
    if (!g_str_equal(trimmed, value))
        tv_replacer_add(swap->inward, trimmed, placeholder, 0);

    /* A server can show an earlier request's Basic login, whose user name is not known here. */
    for (size_t lead = 0; lead < 3; lead++) {
        g_autofree char *from = encoded_core(value, lead);
        g_autofree char *to = encoded_core(placeholder, lead);
        if (strlen(from) >= ENCODED_MIN)
            tv_replacer_add(swap->inward, from, to, 0);
    }
}

/* NULL unless the value is a Basic login that holds a placeholder. */
static char *swap_basic(TvSwap *swap, const char *value)
{
    if (g_ascii_strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return NULL;
    const char *digits = value + strlen(BASIC);
    digits += strspn(digits, " ");
    const size_t count = strspn(digits, BASE64_DIGITS);
    if (digits[count + strspn(digits + count, "=")])
        return NULL;

    g_autofree char *padded =
        g_strdup_printf("%.*s%.*s", (int)count, digits, (int)(-count % 4), "===");
    size_t size = 0;
    g_autofree guchar *decoded = g_base64_decode(padded, &size);
    g_autoptr(GString) login = g_string_new_len((const char *)decoded, (gssize)size);
    g_autoptr(GString) real = g_string_new(NULL);
    const int64_t before = tv_replacer_count(swap->outward);
    tv_replace(swap->outward, login, real, true);
    if (tv_replacer_count(swap->outward) == before)
        return NULL;

    g_autofree char *encoded = g_base64_encode((const guchar *)real->str, real->len);
    tv_replacer_add(swap->inward, encoded, digits, 0);
    return g_strdup_printf("%.*s%s", (int)(digits - value), value, encoded);
}

char *tv_swap_header(TvSwap *swap, const char *value)
{
    g_autofree char *real = swap_basic(swap, value);
    if (!real)
        real = tv_replace_text(swap->outward, value);
    return tv_http_is_value(real, strlen(real)) ? g_steal_pointer(&real) : NULL;
}
