/* What differs between a baseline and the copy in a guest, whose every answer is hostile. */
#pragma once

#include "wire/tree.h"
#include "workspace/pack.h"

typedef enum {
    TV_OUTCOME_PENDING,
    TV_OUTCOME_APPLIED,
    TV_OUTCOME_CONFLICT, /* the user has changed it too */
    TV_OUTCOME_LEFT_OUT,
} TvOutcome;

/* Of a file or a link. Folders come and go with what they hold, as in git. */
typedef struct {
    const char *path;
    const TvEntry *before; /* NULL when it was added */
    const TvEntry *after;  /* NULL when it was deleted */
    const char *refusal;   /* why apply leaves it out, or NULL */
    TvOutcome outcome;
} TvChange;

typedef struct {
    TvPack *baseline;
    TvPack *received;
    GArray *list; /* of TvChange, sorted by path */
} TvChanges;

/* Asks a peer that runs tv_tree_answer. Takes over the baseline. Given `paths`, a NULL-ended list,
 * it looks only at and under those. When the stream is at fault, peer->fault.flow says how. */
TvChanges *tv_changes_fetch(TvTreeCopy *peer, TvPack *baseline, const char *const *paths,
                            const char *scratch, GError **error);

void tv_changes_free(TvChanges *changes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvChanges, tv_changes_free)

guint tv_changes_count(const TvChanges *changes, TvOutcome outcome);

/* Hex digits that stand for exactly these changes. */
char *tv_changes_fingerprint(const TvChanges *changes);
