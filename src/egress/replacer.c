/* Replaces texts in a stream, however it is cut into pieces.
 *
 * The reader sees where the output is cut. If only true beginnings of a secret were held back,
 * whoever can have a server return a file could guess the secret from that, a byte at a time. So
 * the whole last word is held back, whatever it is. */
#include "egress/replacer.h"

#define WORD_LETTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.~+/="
#define WINDOW_STEP 256

typedef struct {
    char *from, *to;
    size_t size;
    uint32_t mark;
    bool ends_base64;
    size_t found_at; /* in the piece at hand; its length for nowhere */
} Pair;

struct TvReplacer {
    GPtrArray *pairs;
    size_t window;   /* at least the longest text */
    bool holds_line; /* some text is more than a word */
    int64_t count;
    uint32_t marks;
};

static void pair_free(void *data)
{
    Pair *pair = data;
    g_free(pair->from);
    g_free(pair->to);
    g_free(pair);
}

TvReplacer *tv_replacer_new(void)
{
    TvReplacer *replacer = g_new0(TvReplacer, 1);
    replacer->pairs = g_ptr_array_new_with_free_func(pair_free);
    return replacer;
}

void tv_replacer_free(TvReplacer *replacer)
{
    g_ptr_array_unref(replacer->pairs);
    g_free(replacer);
}

void tv_replacer_add(TvReplacer *replacer, const char *from, const char *to, uint32_t mark)
{
    if (!*from)
        return;
    Pair *pair = g_new(Pair, 1);
    *pair = (Pair){g_strdup(from), g_strdup(to), strlen(from), mark};
    g_ptr_array_add(replacer->pairs, pair);
    replacer->window = MAX(replacer->window, (pair->size / WINDOW_STEP + 1) * WINDOW_STEP);
    replacer->holds_line |= strspn(from, WORD_LETTERS) < pair->size;
}

void tv_replacer_add_base64(TvReplacer *replacer, const char *from, const char *to)
{
    tv_replacer_add(replacer, from, to, 0);
    Pair *pair = replacer->pairs->pdata[replacer->pairs->len - 1];
    pair->ends_base64 = true;
}

static bool is_held(const TvReplacer *replacer, char byte)
{
    return byte && (replacer->holds_line ? byte != '\n' : strchr(WORD_LETTERS, byte) != NULL);
}

/* Where, from `start` on, the rest of the piece could first be an unfinished text. */
static size_t find_unfinished(const TvReplacer *replacer, const GString *in, size_t start)
{
    size_t earliest = in->len;
    while (earliest > start && in->len - earliest < replacer->window &&
           is_held(replacer, in->str[earliest - 1]))
        earliest--;
    /* Only a text of several lines can start before that. */
    for (guint i = 0; i < replacer->pairs->len; i++) {
        const Pair *pair = replacer->pairs->pdata[i];
        for (size_t at = in->len - MIN(in->len - start, pair->size - 1); at < earliest; at++)
            if (in->str[at] == *pair->from && memcmp(in->str + at, pair->from, in->len - at) == 0)
                earliest = at;
    }
    return earliest;
}

static size_t find(const Pair *pair, const GString *in, size_t start)
{
    const char *end = in->str + in->len;
    for (const char *at = in->str + start;
         (at = memmem(at, (size_t)(end - at), pair->from, pair->size)); at++) {
        const char next = at[pair->size];
        if (!pair->ends_base64 || !next || !strchr(TV_BASE64_DIGITS, next))
            return (size_t)(at - in->str);
    }
    return in->len;
}

static const Pair *find_next(const TvReplacer *replacer, const GString *in, size_t start)
{
    const Pair *best = NULL;
    for (guint i = 0; i < replacer->pairs->len; i++) {
        Pair *pair = replacer->pairs->pdata[i];
        if (!start || pair->found_at < start)
            pair->found_at = find(pair, in, start);
        if (!best || pair->found_at < best->found_at ||
            (pair->found_at == best->found_at && pair->size > best->size))
            best = pair;
    }
    return best;
}

void tv_replace(TvReplacer *replacer, GString *in, GString *out, bool last)
{
    size_t done = 0;
    size_t end = last ? in->len : find_unfinished(replacer, in, 0);
    for (const Pair *next = NULL; (next = find_next(replacer, in, done)) && next->found_at < end;) {
        g_string_append_len(out, in->str + done, (gssize)(next->found_at - done));
        g_string_append(out, next->to);
        replacer->count++;
        replacer->marks |= next->mark;
        done = next->found_at + next->size;
        if (done > end)
            end = find_unfinished(replacer, in, done);
    }
    g_string_append_len(out, in->str + done, (gssize)(end - done));
    g_string_erase(in, 0, (gssize)end);
}

char *tv_replace_text(TvReplacer *replacer, const char *text)
{
    g_autoptr(GString) in = g_string_new(text);
    GString *out = g_string_sized_new(in->len);
    tv_replace(replacer, in, out, true);
    return g_string_free(out, false);
}

int64_t tv_replacer_count(const TvReplacer *replacer)
{
    return replacer->count;
}

uint32_t tv_replacer_marks(const TvReplacer *replacer)
{
    return replacer->marks;
}
