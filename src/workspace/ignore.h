/* The rules of .gitignore files, as gitignore(5) gives them. */
#pragma once

#include "workspace/entry.h"

#define TV_IGNORE_BYTES_MAX (1 << 20) /* of the files that bear on one path */

typedef struct TvIgnore TvIgnore;

TvIgnore *tv_ignore_new(void);
void tv_ignore_free(TvIgnore *rules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvIgnore, tv_ignore_free)

/* Adds the lines of a file that lies in the folder at hand. Later rules beat earlier ones. */
bool tv_ignore_add(TvIgnore *rules, GBytes *file, GError **error);

/* Steps into a child of the folder at hand, and out again, which drops the rules added there. */
void tv_ignore_enter(TvIgnore *rules, const char *name);
void tv_ignore_leave(TvIgnore *rules);

/* Whether the rules exclude this child of the folder at hand. */
bool tv_ignore_check(TvIgnore *rules, const char *name, bool is_folder, bool *ignored,
                     GError **error);

/* Drops the rules that exclude this child folder. The others still hold inside it. */
bool tv_ignore_admit(TvIgnore *rules, const char *name, GError **error);
