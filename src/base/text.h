/* Text for people to read. */
#pragma once

#include "base/scoped.h"

#include <stdint.h>

/* The byte order mark that some editors put at the start of UTF-8. */
#define TV_BOM "\xef\xbb\xbf"

/* What follows the mark, if the text starts with one. */
const char *tv_text_after_bom(const char *text);

/* The size of the mark that these bytes start with, or 0. */
size_t tv_text_bom_size(const char *bytes, size_t size);

/* Writes 2 * size digits and a NUL. */
void tv_text_hex(const uint8_t *bytes, size_t size, char *out);

/* Base64 in either alphabet, padded or not. NULL for anything else, which GLib would skip. */
uint8_t *tv_text_from_base64(const char *text, size_t *size);

/* Controls, private use, and what Unicode calls default ignorable. The table is fixed, so that
 * every host writes the same bytes. */
bool tv_text_is_unseen(gunichar character);

/* Makes anyone's bytes safe for a terminal or a log: control characters, invisible ones and what
 * is not UTF-8 become \xNN, and text past `limit` bytes becomes an ellipsis. */
char *tv_text_printable(const char *bytes, size_t limit);

/* RFC 3339 in UTC, for microseconds since 1970, with or without the fraction. */
char *tv_text_time(int64_t microseconds, bool precise);

/* The entry of a NULL-ended list that `word` most likely misspells; NULL for an empty list. */
const char *tv_text_nearest(const char *word, const char *const *known);
