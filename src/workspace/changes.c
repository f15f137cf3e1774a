/* What differs between a baseline and the copy in a guest, whose every answer is hostile. */
#include "workspace/changes.h"

#include "base/digest.h"
#include "workspace/repository.h"
#include "workspace/select.h"

#define ROUND_MAX 1024 /* questions */
#define FINGERPRINT_LENGTH 32

typedef struct {
    TvTreeCopy *peer;
    const TvPack *baseline;
    TvPackWriter *received;
    GHashTable *kept; /* the baseline's paths that the guest still has */
} Fetch;

static bool broke_off(GError **error)
{
    return tv_fail(error, TV_ERROR_GUEST, "the sandbox gave no sound account of its workspace");
}

static bool next(TvTreeCopy *peer, TvLane lane, TvMessage **message, GError **error)
{
    return tv_tree_next(peer, lane, message) || broke_off(error);
}

/* `held` is what the host has at that path, or NULL. */
static bool ask(TvTreeCopy *peer, const char *verb, const char *path, const TvEntry *held,
                GError **error)
{
    TvMessage *question = tv_message_data(TV_LANE_ENTRY, NULL, 0);
    tv_message_add(&question, verb, path);
    if (held && S_ISREG(held->mode)) {
        size_t size = 0;
        const void *bytes = g_bytes_get_data(held->content, &size);
        tv_message_add_number(&question, "size", (int64_t)size);
        tv_message_add_number(&question, "sum", (int64_t)tv_tree_sum(0, bytes, size));
    }
    return tv_tree_put(peer, question) || broke_off(error);
}

static bool end_round(TvTreeCopy *peer, GError **error)
{
    return tv_tree_put(peer, tv_message_data(TV_LANE_ENTRY, NULL, 0)) || broke_off(error);
}

static mode_t type_of(const TvMessage *entry)
{
    if (tv_message_says(entry, "type", "file"))
        return S_IFREG;
    if (tv_message_says(entry, "type", "directory"))
        return S_IFDIR;
    return tv_message_says(entry, "type", "symlink") ? S_IFLNK : 0;
}

static bool list_folder(void *peer, const char *folder, GPtrArray *children, GError **error)
{
    if (!ask(peer, "list", folder, NULL, error) || !end_round(peer, error))
        return false;
    /* A list that is cut here is one that tv_select refuses. */
    while (children->len <= TV_WORKSPACE_ENTRIES_MAX) {
        TV_AUTO_MESSAGE entry = NULL;
        if (!next(peer, TV_LANE_ENTRY, &entry, error))
            return false;
        if (entry->head.size == 0)
            break;
        const char *name = tv_message_text(entry, "name");
        if (!name || strlen(name) > NAME_MAX)
            return broke_off(error);
        tv_entries_add(children, &(TvEntry){(char *)name, type_of(entry)});
    }
    return true;
}

static GBytes *read_patterns(void *peer, const char *path, GError **error)
{
    TV_AUTO_MESSAGE entry = NULL;
    if (!ask(peer, "read", path, NULL, error) || !end_round(peer, error) ||
        !next(peer, TV_LANE_ENTRY, &entry, error))
        return NULL;
    g_autoptr(GString) patterns = g_string_new(NULL);
    for (bool more = S_ISREG(type_of(entry)); more;) {
        TV_AUTO_MESSAGE chunk = NULL;
        if (!next(peer, TV_LANE_BYTES, &chunk, error))
            return NULL;
        more = chunk->head.size > 0;
        if (g_string_append_len(patterns, chunk->bytes, chunk->head.size)->len >
            TV_IGNORE_BYTES_MAX) {
            g_autofree char *quoted = tv_path_quote("", path);
            tv_set_error(error, TV_ERROR_EXHAUSTED, "%s is larger than %d MiB; shorten it", quoted,
                         TV_IGNORE_BYTES_MAX >> 20);
            return NULL;
        }
    }
    return g_string_free_to_bytes(g_steal_pointer(&patterns));
}

static bool receive_bytes(const Fetch *fetch, GError **error)
{
    for (;;) {
        TV_AUTO_MESSAGE chunk = NULL;
        if (!next(fetch->peer, TV_LANE_BYTES, &chunk, error))
            return false;
        if (chunk->head.size == 0)
            return true;
        if (!tv_pack_write(fetch->received, chunk->bytes, chunk->head.size, error))
            return false;
    }
}

static bool receive_file(const Fetch *fetch, char *path, GError **error)
{
    TV_AUTO_MESSAGE answer = NULL;
    if (!next(fetch->peer, TV_LANE_ENTRY, &answer, error))
        return false;
    if (answer->head.size == 0)
        return true;
    g_hash_table_add(fetch->kept, path);

    const TvEntry *held = g_hash_table_lookup(fetch->baseline->by_path, path);
    TvEntry entry = {path, type_of(answer) | ((mode_t)tv_message_number(answer, "mode", 0) & 0777)};
    g_autoptr(GBytes) target = NULL;
    if (S_ISLNK(entry.mode)) {
        const char *text = tv_message_text(answer, "target");
        if (!text || strlen(text) >= PATH_MAX)
            return broke_off(error);
        entry.content = target = g_bytes_new(text, strlen(text));
    } else if (!S_ISREG(entry.mode)) {
        return true;
    } else if (tv_message_says(answer, "same", "1")) {
        if (!held || !S_ISREG(held->mode))
            return broke_off(error);
        if (tv_entry_kind(held->mode) == tv_entry_kind(entry.mode))
            return true;
        entry.content = held->content;
    } else if (!receive_bytes(fetch, error)) {
        return false;
    }
    return tv_pack_add(fetch->received, &entry, error);
}

static bool receive_files(const Fetch *fetch, const GPtrArray *paths, GError **error)
{
    for (guint start = 0; start < paths->len; start += ROUND_MAX) {
        const guint end = MIN(start + ROUND_MAX, paths->len);
        for (guint i = start; i < end; i++)
            if (!ask(fetch->peer, "read", paths->pdata[i],
                     g_hash_table_lookup(fetch->baseline->by_path, paths->pdata[i]), error))
                return false;
        if (!end_round(fetch->peer, error))
            return false;
        for (guint i = start; i < end; i++)
            if (!receive_file(fetch, paths->pdata[i], error))
                return false;
    }
    return true;
}

static bool is_wanted(const TvEntry *entry, const char *const *paths)
{
    if (!S_ISREG(entry->mode) && !S_ISLNK(entry->mode))
        return false;
    for (const char *const *path = paths; path && *path; path++)
        if (tv_path_within(entry->path, *path))
            return true;
    return !paths || !*paths;
}

/* What lies under a mount, say, is out of sight rather than deleted. */
static bool is_hidden(GHashTable *listed, const char *path)
{
    const TvEntry *entry = g_hash_table_lookup(listed, path);
    if (entry || !*path)
        return entry && entry->mode == 0;
    g_autofree char *parent = tv_path_parent(path);
    return is_hidden(listed, parent);
}

static void note_received(TvChanges *changes)
{
    for (guint i = 0; i < changes->received->entries->len; i++) {
        const TvEntry *after = changes->received->entries->pdata[i];
        const TvEntry *before = g_hash_table_lookup(changes->baseline->by_path, after->path);
        if (before && S_ISDIR(before->mode))
            before = NULL;
        if (!before || tv_entry_kind(before->mode) != tv_entry_kind(after->mode) ||
            !g_bytes_equal(before->content, after->content))
            g_array_append_vals(
                changes->list, &(TvChange){after->path, before, after, tv_entry_refusal(after)}, 1);
    }
}

static int compare_changes(const void *left, const void *right)
{
    return strcmp(((const TvChange *)left)->path, ((const TvChange *)right)->path);
}

static bool any_within(const GPtrArray *entries, const char *path)
{
    for (guint i = 0; i < entries->len; i++)
        if (tv_path_within(((const TvEntry *)entries->pdata[i])->path, path))
            return true;
    return !*path;
}

static bool check_paths(const GPtrArray *before, const GPtrArray *after, const char *const *paths,
                        GError **error)
{
    for (const char *const *path = paths; path && *path; path++)
        if (!any_within(before, *path) && !any_within(after, *path))
            return tv_fail(error, TV_ERROR_NOT_FOUND,
                           "the workspace has no %s, or ignores it; paths start at its top", *path);
    return true;
}

static bool fetch_into(TvChanges *changes, TvTreeCopy *peer, const GPtrArray *listed,
                       const char *const *paths, const char *scratch, GError **error)
{
    const TvPack *baseline = changes->baseline;
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    for (guint i = 0; i < listed->len; i++)
        if (is_wanted(listed->pdata[i], paths))
            g_ptr_array_add(files, ((TvEntry *)listed->pdata[i])->path);
    g_autoptr(GHashTable) kept = tv_path_table_new(NULL);
    g_autoptr(TvPackWriter) writer = tv_pack_writer_new(scratch, baseline->folder, error);
    if (!writer || !receive_files(&(Fetch){peer, baseline, writer, kept}, files, error))
        return false;
    changes->received = tv_pack_finish(writer, NULL, error);
    if (!changes->received)
        return false;

    note_received(changes);
    g_autoptr(GHashTable) by_path = tv_entries_index(listed);
    for (guint i = 0; i < baseline->entries->len; i++) {
        const TvEntry *before = baseline->entries->pdata[i];
        if (is_wanted(before, paths) && !g_hash_table_contains(kept, before->path) &&
            !is_hidden(by_path, before->path))
            g_array_append_vals(changes->list, &(TvChange){before->path, before}, 1);
    }
    g_array_sort(changes->list, compare_changes);
    return true;
}

TvChanges *tv_changes_fetch(TvTreeCopy *peer, TvPack *baseline, const char *const *paths,
                            const char *scratch, GError **error)
{
    g_autoptr(TvChanges) changes = g_new(TvChanges, 1);
    *changes = (TvChanges){baseline, .list = g_array_new(false, false, sizeof(TvChange))};
    g_autoptr(TvIgnore) rules = tv_repository_rules(baseline->folder, error);
    g_autoptr(GPtrArray) listed =
        rules ? tv_select(&(TvTreeReader){list_folder, read_patterns, NULL, peer}, rules,
                          baseline->entries, error)
              : NULL;
    return listed && check_paths(baseline->entries, listed, paths, error) &&
                   fetch_into(changes, peer, listed, paths, scratch, error)
               ? g_steal_pointer(&changes)
               : NULL;
}

void tv_changes_free(TvChanges *changes)
{
    g_array_unref(changes->list);
    g_clear_pointer(&changes->received, tv_pack_free);
    tv_pack_free(changes->baseline);
    g_free(changes);
}

guint tv_changes_count(const TvChanges *changes, TvOutcome outcome)
{
    guint count = 0;
    for (guint i = 0; i < changes->list->len; i++)
        count += g_array_index(changes->list, TvChange, i).outcome == outcome;
    return count;
}

char *tv_changes_fingerprint(const TvChanges *changes)
{
    g_autoptr(GString) summary = g_string_new(NULL);
    for (guint i = 0; i < changes->list->len; i++) {
        const TvChange *change = &g_array_index(changes->list, TvChange, i);
        const TvEntry *after = change->after;
        g_string_append(summary, tv_digest_bytes(change->path, strlen(change->path)).hex);
        if (after)
            g_string_append_printf(summary, " %o %s", tv_entry_kind(after->mode),
                                   tv_digest_bytes(g_bytes_get_data(after->content, NULL),
                                                   g_bytes_get_size(after->content))
                                       .hex);
        g_string_append_c(summary, '\n');
    }
    return g_strndup(tv_digest_bytes(summary->str, summary->len).hex, FINGERPRINT_LENGTH);
}
