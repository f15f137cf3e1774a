/* Text for people to read. */
#include "base/text.h"

#include <time.h>

#define AS_EMOJI 0xfe0f
#define COMPARED_MAX 64

void tv_text_hex(const uint8_t *bytes, size_t size, char *out)
{
    static const char DIGITS[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        *out++ = DIGITS[bytes[i] >> 4];
        *out++ = DIGITS[bytes[i] & 15];
    }
    *out = '\0';
}

uint8_t *tv_text_from_base64(const char *text, size_t *size)
{
    const size_t digits = strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/-_");
    if (digits % 4 == 1 || text[digits + strspn(text + digits, "=")])
        return NULL;
    g_autoptr(GString) plain = g_string_new_len(text, (gssize)digits);
    g_string_append_len(plain, "==", (gssize)(-digits % 4));
    return g_base64_decode(g_strdelimit(g_strdelimit(plain->str, "-", '+'), "_", '/'), size);
}

bool tv_text_is_unseen(gunichar character)
{
    static const gunichar RANGES[][2] = {
        {0x0, 0x1f},      {0x7f, 0x9f},       {0xad, 0xad},       {0x34f, 0x34f},
        {0x61c, 0x61c},   {0x115f, 0x1160},   {0x17b4, 0x17b5},   {0x180b, 0x180f},
        {0x200b, 0x200f}, {0x2028, 0x202e},   {0x2060, 0x206f},   {0x3164, 0x3164},
        {0xe000, 0xf8ff}, {0xfe00, 0xfe0f},   {0xfeff, 0xfeff},   {0xffa0, 0xffa0},
        {0xfff0, 0xfffb}, {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0x10ffff},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(RANGES) && character >= RANGES[i][0]; i++)
        if (character <= RANGES[i][1])
            return true;
    return false;
}

char *tv_text_printable(const char *bytes, size_t limit)
{
    GString *out = g_string_new(NULL);
    const char *at = bytes;
    while (*at && (size_t)(at - bytes) < limit) {
        const gunichar character = g_utf8_get_char_validated(at, -1);
        if (g_unichar_validate(character) && g_unichar_isprint(character) &&
            (!tv_text_is_unseen(character) || character == AS_EMOJI)) {
            g_string_append_unichar(out, character);
            at = g_utf8_next_char(at);
        } else {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*at++);
        }
    }
    if (*at)
        g_string_append(out, "…");
    return g_string_free(out, false);
}

char *tv_text_time(int64_t microseconds, bool precise)
{
    const time_t seconds = microseconds / G_USEC_PER_SEC;
    struct tm parts;
    char whole[32];
    (void)strftime(whole, sizeof whole, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    return precise ? g_strdup_printf("%s.%06dZ", whole, (int)(microseconds % G_USEC_PER_SEC))
                   : g_strconcat(whole, "Z", NULL);
}

static size_t edit_distance(const char *from, const char *to)
{
    const size_t width = strnlen(to, COMPARED_MAX);
    size_t row[COMPARED_MAX + 1];
    for (size_t j = 0; j <= width; j++)
        row[j] = j;

    for (size_t i = 0; from[i] && i < COMPARED_MAX; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            const size_t replaced = diagonal + (g_ascii_tolower(from[i]) != to[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

const char *tv_text_nearest(const char *word, const char *const *known)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (; *known; known++) {
        const size_t distance = edit_distance(word, *known);
        if (distance < least) {
            least = distance;
            nearest = *known;
        }
    }
    return nearest;
}

size_t tv_text_bom_size(const char *bytes, size_t size)
{
    const size_t mark = strlen(TV_BOM);
    return size >= mark && memcmp(bytes, TV_BOM, mark) == 0 ? mark : 0;
}

const char *tv_text_after_bom(const char *text)
{
    return g_str_has_prefix(text, TV_BOM) ? text + strlen(TV_BOM) : text;
}
