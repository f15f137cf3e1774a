/* Replaces texts in a stream, however it is cut into pieces. Of two that overlap the earlier one
 * wins, and of two that start together, the longer. What was put in is not searched again. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define TV_BASE64_DIGITS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/"

typedef struct TvReplacer TvReplacer;

TvReplacer *tv_replacer_new(void);
void tv_replacer_free(TvReplacer *replacer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvReplacer, tv_replacer_free)

/* `mark` is for tv_replacer_marks. An empty `from` is left out. */
void tv_replacer_add(TvReplacer *replacer, const char *from, const char *to, uint32_t mark);

/* `from` is base64, not empty, and is replaced only where no further digit follows it. */
void tv_replacer_add_base64(TvReplacer *replacer, const char *from, const char *to);

/* Moves bytes from `in` to `out`. Unless this is the `last` piece, its last word stays in
 * `in`, for the caller to append to; or its unfinished line, if some text is more than a word. */
void tv_replace(TvReplacer *replacer, GString *in, GString *out, bool last);

char *tv_replace_text(TvReplacer *replacer, const char *text);

/* How many replacements it has made, and their marks, ORed. */
int64_t tv_replacer_count(const TvReplacer *replacer);
uint32_t tv_replacer_marks(const TvReplacer *replacer);
