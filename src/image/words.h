/* Splits a Dockerfile's arguments into words, with quotes and variables as Docker reads them. */
#pragma once

#include "base/units.h"

#define TV_WORDS_BYTES_MAX (128 * TV_KIB) /* that variables may add to one text */

typedef struct {
    const json_t *env; /* an object of strings, or NULL */
    char escape;
} TvWordRules;

/* Knows $V, ${V}, ${V:-word} and ${V:+word}, the last two also without the colon. A value
 * stays one word, whatever spaces it holds. */
GStrv tv_words_split(const TvWordRules *rules, const char *text, GError **error);

/* The same, but all of the text is one word. */
char *tv_words_join(const TvWordRules *rules, const char *text, GError **error);
