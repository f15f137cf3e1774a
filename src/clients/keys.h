/* Guesses which parts of a client's config are keys, and which host a key is for. */
#pragma once

#include "proto/span.h"

/* The part of `text` that is a key, or a variable that stands for one; else absent. `label` is the
 * variable, header or flag whose value it is, or NULL. */
TvSpan tv_key_find(const char *label, const char *text);

/* The part of a key that is written out, and no variable. */
TvSpan tv_key_literal(TvSpan key);

/* The name in "NAME=value" or in a header, or NULL. *value becomes the rest of the text. */
char *tv_text_label(const char *text, const char **value);

/* The same for the word at `index`, which failing that is labelled by the flag before it. */
char *tv_word_label(const json_t *words, size_t index, const char **value);

/* These hide keys, and are safe for a terminal. A command is quoted as for a shell. */
char *tv_key_show(const char *label, const char *text);
char *tv_key_show_command(const json_t *words);

/* Whether a key of this name is one that a program computes with, or sends outside HTTP headers. */
bool tv_key_needs_exposing(const char *name);

/* The host of the service that a key's or a server's name mentions, or NULL. */
const char *tv_service_host(const char *text);
