/* Writes a sandbox's changes into the user's folder. */
#pragma once

#include "workspace/changes.h"

typedef enum {
    TV_APPLY_ALL, /* or, after one conflict, nothing */
    TV_APPLY_SKIPPING_CONFLICTS,
    TV_APPLY_DRY_RUN,
} TvApplyMode;

/* Sets each change's outcome; one that was not written stays pending. After an error the outcomes
 * say how far it came. */
bool tv_changes_apply(TvChanges *changes, TvApplyMode mode, char *const *guarded, GError **error);

/* Replaces the baseline at `path` with one that includes the changes that are now in the folder. */
bool tv_changes_record(const TvChanges *changes, const char *scratch, const char *path,
                       GError **error);
