/* What a file held before `adopt` changed it. */
#include "clients/backup.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/json.h"
#include "base/seal.h"
#include "base/units.h"
#include "clients/file.h"

#define BACKUP_FORMAT 1
#define BACKUP_BYTES_MAX ((size_t)8 * TV_DOCUMENT_BYTES_MAX)

static char *record_path(const char *state, const char *named)
{
    const TvDigest name = tv_digest_bytes(named, strlen(named));
    return g_strconcat(state, "/adopted/", name.hex, ".json", NULL);
}

static bool load_key(const char *state, bool create, TvSealKey *key, GError **error)
{
    g_autofree char *folder = g_build_filename(state, "adopted", NULL);
    g_autofree char *path = g_build_filename(folder, "key", NULL);
    g_autofree char *lock_path = g_build_filename(folder, "lock", NULL);
    g_autofd int lock = tv_folder_make(folder, error) ? tv_file_lock(lock_path, true, error) : -1;
    return lock >= 0 && (!create || access(path, F_OK) == 0 || tv_seal_key_create(path, error)) &&
           tv_seal_key_load(path, key, error);
}

json_t *tv_backup_load(const char *state, const char *named, GError **error)
{
    g_autofree char *path = record_path(state, named);
    if (access(path, F_OK) < 0)
        return json_array();
    g_auto(TvSealKey) key = {0};
    g_autoptr(GBytes) bytes = tv_file_load(path, BACKUP_BYTES_MAX, error);
    if (!bytes || !load_key(state, false, &key, error))
        return NULL;
    g_autoptr(json_t) record =
        tv_json_parse(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
    const char *sealed = tv_json_text(record, "steps");
    g_autofree char *text = tv_json_integer(record, "format", 0) == BACKUP_FORMAT && sealed
                                ? tv_unseal(&key, named, sealed)
                                : NULL;
    if (text)
        return tv_json_parse(text, strlen(text), error);
    tv_set_error(error, TV_ERROR_DAMAGED,
                 "%s, which holds what %s was before, is damaged or from a newer toolvm; deleting "
                 "it gives up the undo",
                 path, named);
    return NULL;
}

bool tv_backup_add(const char *state, const char *named, const char *target, const char *before,
                   const char *after, const json_t *paths, GError **error)
{
    g_auto(TvSealKey) key = {0};
    g_autoptr(json_t) steps = tv_backup_load(state, named, error);
    if (!steps || !load_key(state, true, &key, error))
        return false;
    const TvDigest digest = tv_digest_bytes(after, strlen(after));
    if (json_array_append_new(steps, json_pack("{ss ss* ss sO}", "target", target, "before", before,
                                               "after", digest.hex, "paths", paths)) < 0)
        return tv_fail(error, TV_ERROR_INVALID, "the path of %s is not UTF-8", target);
    g_autofree char *text = tv_json_dump(steps);
    g_autofree char *sealed = tv_seal(&key, named, text);
    g_autofree char *path = record_path(state, named);
    if (strlen(sealed) > BACKUP_BYTES_MAX - TV_KIB)
        return tv_fail(error, TV_ERROR_EXHAUSTED,
                       "there is no room to keep what %s was before; deleting %s gives up the undo "
                       "of earlier edits",
                       named, path);
    g_autoptr(json_t) record = json_pack("{si ss}", "format", BACKUP_FORMAT, "steps", sealed);
    return tv_json_save(path, record, error);
}

bool tv_backup_revert(const json_t *step, char **text, GError **error)
{
    const char *name = tv_json_text(step, "target");
    const TvDigest digest = tv_digest_bytes(*text, *text ? strlen(*text) : 0);
    if (!*text || g_strcmp0(digest.hex, tv_json_text(step, "after")) == 0) {
        g_free(*text);
        *text = g_strdup(tv_json_text(step, "before"));
        return true;
    }
    g_autoptr(TvDocument) before = tv_client_file_parse(name, tv_json_text(step, "before"), error);
    g_autoptr(TvDocument) now = before ? tv_client_file_parse(name, *text, error) : NULL;
    const json_t *paths = json_object_get(step, "paths");
    for (size_t i = 0; now && i < json_array_size(paths); i++) {
        const json_t *keys = json_array_get(paths, i);
        g_autofree const char **path = g_new0(const char *, json_array_size(keys) + 1);
        for (size_t j = 0; j < json_array_size(keys); j++)
            path[j] = json_string_value(json_array_get(keys, j));
        /* An entry that the user has removed since stays away. */
        if (tv_document_get(now, path) &&
            !tv_document_set(now, path, tv_document_get(before, path), error))
            return false;
    }
    if (!now)
        return false;
    g_free(*text);
    *text = g_strdup(now->text);
    return true;
}

void tv_backup_remove(const char *state, const char *named)
{
    tv_draft_discard(record_path(state, named));
}
