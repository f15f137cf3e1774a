/* The secrets of one request, as they are and inside Basic authentication. */
#include "egress/swap.h"

#include "proto/http.h"

#define BASIC "Basic "
/* Fewer digits would turn up by chance. */
#define ENCODED_MIN 8
#define HEADERS_MAX 131072
#define PIECE 256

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

/* A piece at a time, so that a head full of placeholders cannot grow far past the limit. */
static GString *put_values(TvSwap *swap, const char *bytes, size_t size, GError **error)
{
    g_autoptr(GString) in = g_string_new(NULL);
    g_autoptr(GString) out = g_string_sized_new(size);
    for (size_t done = 0; done < size; done += PIECE) {
        g_string_append_len(in, bytes + done, (gssize)MIN(size - done, PIECE));
        tv_replace(swap->outward, in, out, size - done <= PIECE);
        if (swap->written + out->len > HEADERS_MAX) {
            tv_set_error(error, TV_ERROR_INVALID,
                         "with its secrets, the request's headers would exceed %d KiB",
                         HEADERS_MAX / 1024);
            return NULL;
        }
    }
    swap->written += out->len;
    return g_steal_pointer(&out);
}

/* Where the base64 of a Basic login starts; NULL for any other value. */
static const char *find_login(const char *value)
{
    if (g_ascii_strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return NULL;
    const char *digits = value + strlen(BASIC);
    digits += strspn(digits, " ");
    const char *padding = digits + strspn(digits, TV_BASE64_DIGITS);
    return padding[strspn(padding, "=")] ? NULL : digits;
}

static char *swap_login(TvSwap *swap, const char *value, const char *digits, GError **error)
{
    const size_t count = strcspn(digits, "=");
    g_autofree char *padded =
        g_strdup_printf("%.*s%.*s", (int)count, digits, (int)(-count % 4), "===");
    size_t size = 0;
    g_autofree guchar *login = g_base64_decode(padded, &size);
    const int64_t before = tv_replacer_count(swap->outward);
    g_autoptr(GString) real = put_values(swap, (const char *)login, size, error);
    if (!real)
        return NULL;
    if (tv_replacer_count(swap->outward) == before)
        return g_strdup(value);

    g_autofree char *encoded = g_base64_encode((const guchar *)real->str, real->len);
    /* The guest chose how this ends, which could be a guess at the start of a further value. */
    tv_replacer_add_base64(swap->inward, encoded, digits);
    return g_strdup_printf("%.*s%s", (int)(digits - value), value, encoded);
}

char *tv_swap_header(TvSwap *swap, const char *value, GError **error)
{
    const char *digits = find_login(value);
    if (digits)
        return swap_login(swap, value, digits, error);
    g_autoptr(GString) real = put_values(swap, value, strlen(value), error);
    if (!real)
        return NULL;
    if (tv_http_is_value(real->str, real->len))
        return g_strdup(real->str);
    tv_set_error(error, TV_ERROR_INVALID,
                 "a secret holds a line break or a control character, which a header cannot; set "
                 "it again, or expose it");
    return NULL;
}
