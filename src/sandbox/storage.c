/* The disk that paused sandboxes and snapshots take: its limit, and its sweeping. */
#include "sandbox/internal.h"

static int64_t bytes_stored(TvSandboxes *all)
{
    int64_t bytes = all->disk_reserved;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, all->sandboxes);
    for (void *sandbox = NULL; g_hash_table_iter_next(&iterator, NULL, &sandbox);)
        bytes += ((const TvSandbox *)sandbox)->paused_bytes;
    for (guint i = 0; i < all->snapshots->len; i++)
        bytes += ((const TvSnapshot *)all->snapshots->pdata[i])->bytes;
    return bytes;
}

bool tv_storage_reserve(TvSandboxes *all, int64_t bytes, GError **error)
{
    TV_LOCKED(&all->lock);
    if (bytes <= 0 || bytes_stored(all) + bytes <= all->disk_limit) {
        all->disk_reserved += bytes;
        return true;
    }
    g_autofree char *needed = tv_size_format(bytes);
    g_autofree char *stored = tv_size_format(bytes_stored(all));
    g_autofree char *limit = tv_size_format(all->disk_limit);
    return tv_fail(error, TV_ERROR_EXHAUSTED,
                   "this needs %s, and snapshots and paused sandboxes hold %s of the %s that the "
                   "config's snapshot_disk allows; remove one, or raise that",
                   needed, stored, limit);
}

/* The handles and digests of all that lives. They are the owners' own, so hold the lock. */
static GHashTable *names_in_use(TvSandboxes *all)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, all->sandboxes);
    for (void *value = NULL; g_hash_table_iter_next(&iterator, NULL, &value);) {
        TvSandbox *sandbox = value;
        if (!tv_state_is_end(sandbox->state))
            g_hash_table_add(names, sandbox->handle.text);
        if (sandbox->has_base) {
            g_hash_table_add(names, sandbox->template_digest.hex);
            g_hash_table_add(names, sandbox->makeup->root.hex);
        }
    }
    for (guint i = 0; i < all->snapshots->len; i++) {
        TvSnapshot *snapshot = all->snapshots->pdata[i];
        g_hash_table_add(names, snapshot->handle.text);
        g_hash_table_add(names, snapshot->base.template.hex);
        g_hash_table_add(names, snapshot->base.root.hex);
    }
    return names;
}

void tv_storage_sweep_bases(TvSandboxes *all)
{
    /* Removing large files is slow, so it happens with the bin, after the lock. */
    g_autoptr(TvDraft) bin = tv_draft_new(all->drafts, NULL);
    TV_LOCKED(&all->lock);
    g_autoptr(GHashTable) needed = names_in_use(all);
    if (bin)
        tv_bases_sweep(all->state, needed, bin);
}

static bool is_empty(const char *state, const char *name)
{
    g_autofree char *path = g_build_filename(state, name, NULL);
    g_auto(GStrv) names = tv_folder_list(path);
    return !*names;
}

bool tv_storage_check_recorded(const char *state, GError **error)
{
    return tv_store_exists(state) ||
           (is_empty(state, TV_SANDBOXES_FOLDER) && is_empty(state, TV_SNAPSHOTS_FOLDER)) ||
           tv_fail(error, TV_ERROR_DAMAGED,
                   "%s/state.db is missing or empty; restore it from a backup, or give up what is "
                   "saved by deleting the folders " TV_SANDBOXES_FOLDER " and " TV_SNAPSHOTS_FOLDER
                   " beside it",
                   state);
}

static void sweep_folder(const char *state, const char *name, GHashTable *needed)
{
    g_autofree char *parent = g_build_filename(state, name, NULL);
    g_auto(GStrv) handles = tv_folder_list(parent);
    for (char **handle = handles; *handle; handle++)
        if (!g_hash_table_contains(needed, *handle))
            tv_draft_discard(g_build_filename(parent, *handle, NULL));
}

void tv_storage_sweep_all(TvSandboxes *all)
{
    tv_draft_sweep(all->drafts);
    g_autoptr(GHashTable) needed = names_in_use(all);
    sweep_folder(all->state, TV_SANDBOXES_FOLDER, needed);
    sweep_folder(all->state, TV_SNAPSHOTS_FOLDER, needed);
    tv_storage_sweep_bases(all);
}
