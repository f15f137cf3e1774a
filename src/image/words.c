/* Splits a Dockerfile's arguments into words, with quotes and variables as Docker reads them. */
#include "image/words.h"

#include "base/json.h"

#define NESTING_MAX 16
#define SPACES " \t"

typedef struct {
    const TvWordRules *rules;
    const char *at;
    int64_t filled_in; /* bytes that came from variables */
    int depth;
} Reader;

static bool read_until(Reader *reader, const char *stops, GString *word, GError **error);

static bool read_alternative(Reader *reader, const char *value, GString *word, GError **error)
{
    const bool empty_is_unset = *reader->at == ':';
    const char sign = reader->at[empty_is_unset];
    if ((sign != '-' && sign != '+') || reader->depth == NESTING_MAX)
        return tv_fail(error, TV_ERROR_INVALID,
                       "write a variable as $V, ${V}, ${V:-word} or ${V:+word}");
    reader->at += empty_is_unset + 1;
    reader->depth++;
    g_autoptr(GString) other = g_string_new(NULL);
    if (!read_until(reader, "}", other, error))
        return false;
    reader->depth--;
    const bool is_set = value && (*value || !empty_is_unset);
    if (is_set)
        g_string_append(word, sign == '+' ? other->str : value);
    else if (sign == '-')
        g_string_append(word, other->str);
    return true;
}

/* The dollar sign has been read. */
static bool read_variable(Reader *reader, GString *word, GError **error)
{
    const bool braced = *reader->at == '{';
    reader->at += braced;
    const size_t length = strspn(reader->at, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
    if (length == 0 && !braced)
        return g_string_append_c(word, '$');
    g_autofree char *name = g_strndup(reader->at, length);
    reader->at += length;
    const char *value = tv_json_text(reader->rules->env, name);
    if (value && (reader->filled_in += (int64_t)strlen(value)) > TV_WORDS_BYTES_MAX)
        return tv_fail(error, TV_ERROR_EXHAUSTED, "its variables come to more than %d KiB",
                       (int)(TV_WORDS_BYTES_MAX / TV_KIB));

    if (!braced || *reader->at == '}')
        g_string_append(word, value ? value : "");
    else if (!read_alternative(reader, value, word, error))
        return false;
    if (braced && *reader->at != '}')
        return tv_fail(error, TV_ERROR_INVALID, "a ${ lacks its }");
    reader->at += braced;
    return true;
}

/* The opening quote has been read. */
static bool read_quoted(Reader *reader, char quote, GString *word, GError **error)
{
    const char escaped[] = {'"', '$', reader->rules->escape, '\0'};
    while (*reader->at) {
        const char next = *reader->at++;
        if (next == quote)
            return true;
        if (quote == '"' && next == '$') {
            if (!read_variable(reader, word, error))
                return false;
        } else if (quote == '"' && next == reader->rules->escape && *reader->at &&
                   strchr(escaped, *reader->at)) {
            g_string_append_c(word, *reader->at++);
        } else {
            g_string_append_c(word, next);
        }
    }
    return tv_fail(error, TV_ERROR_INVALID, "a %c lacks its partner", quote);
}

static bool read_until(Reader *reader, const char *stops, GString *word, GError **error)
{
    while (*reader->at && !strchr(stops, *reader->at)) {
        const char next = *reader->at++;
        if (next == '"' || next == '\'') {
            if (!read_quoted(reader, next, word, error))
                return false;
        } else if (next == '$') {
            if (!read_variable(reader, word, error))
                return false;
        } else if (next != reader->rules->escape) {
            g_string_append_c(word, next);
        } else if (*reader->at) {
            g_string_append_c(word, *reader->at++);
        }
    }
    return true;
}

GStrv tv_words_split(const TvWordRules *rules, const char *text, GError **error)
{
    Reader reader = {rules, text};
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    while (*(reader.at += strspn(reader.at, SPACES))) {
        g_autoptr(GString) word = g_string_new(NULL);
        if (!read_until(&reader, SPACES, word, error))
            return NULL;
        g_strv_builder_add(words, word->str);
    }
    return g_strv_builder_end(words);
}

char *tv_words_join(const TvWordRules *rules, const char *text, GError **error)
{
    g_autoptr(GString) word = g_string_new(NULL);
    return read_until(&(Reader){rules, text}, "", word, error)
               ? g_string_free(g_steal_pointer(&word), false)
               : NULL;
}
