/* Finds the parts of a JSON text without decoding them, so that they can be passed on exactly.
 * Nothing here checks the text: any bytes are safe, and what is found may not be JSON. */
#pragma once

#include "base/scoped.h"

/* Borrowed bytes, with no NUL at their end. A part that is absent has size 0. */
typedef struct {
    const char *bytes;
    size_t size;
} TvSpan;

/* Where in a JSON text the next byte stands. It starts as zeros. */
typedef struct {
    size_t depth;
    bool in_string;
    bool escaped;
} TvNesting;

/* Moves past one byte. False when that byte is part of a string. */
bool tv_nesting_step(TvNesting *nesting, char byte);

TvSpan tv_span_trim(TvSpan text);

/* What stands after the opening bracket of an object or array, for tv_span_next. */
TvSpan tv_span_enter(TvSpan container);

/* Takes the next element, or the next key or value, off `rest`. False at the container's end. */
bool tv_span_next(TvSpan *rest, TvSpan *part);

TvSpan tv_span_member(TvSpan object, const char *key);

/* No fewer than the values in the text, which decide the memory that decoding it takes. */
size_t tv_span_count_values(TvSpan text);

/* The string or number that the text spells; NULL for anything else. */
json_t *tv_span_scalar(TvSpan text);
