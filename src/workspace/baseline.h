/* Takes the baseline, the user's folder as a sandbox gets it, and sends it to the guest. */
#pragma once

#include "wire/tree.h"
#include "workspace/pack.h"

/* Stores it at `path`, which lies on the disk of `scratch`. `guarded` is from tv_guard_places. */
TvPack *tv_baseline_take(const char *folder, char *const *guarded, const char *scratch,
                         const char *path, const TvWait *wait, GError **error);

/* To a peer that runs tv_tree_receive. For a baseline as it was taken. */
bool tv_baseline_send(const TvPack *baseline, TvTreeCopy *peer);
