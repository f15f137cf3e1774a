/* Replaces a piece of text in a sandbox's file. */
#pragma once

#include "sandbox/sandbox.h"

#define TV_EDIT_MAX (4 << 20)

typedef struct {
    const char *old_text; /* not empty */
    const char *new_text;
    bool everywhere; /* else it must occur once */
} TvEdit;

/* The edited bytes, and how many places changed. An edit with bare line feeds also fits a file
 * with CRLF, and keeps it so. */
GString *tv_edit_apply(const GString *content, const TvEdit *edit, int64_t *count, GError **error);

/* Edits of one path take turns, so that none undoes another. */
bool tv_edit_file(TvSandbox *sandbox, const TvRequester *by, const char *path, const TvEdit *edit,
                  int64_t *count, GError **error);
