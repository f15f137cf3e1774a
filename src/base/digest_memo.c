/* Remembers the digests of large files from one daemon to the next.
 *
 * A stamp shows any write through the file system, but not what a power cut or a decaying disk
 * does. So an entry also ends with the host's boot, and with age. */
#include "base/digest_memo.h"

#include "base/json.h"
#include "base/stamp.h"

#define FORMAT 1
#define BOOT_ID "/proc/sys/kernel/random/boot_id"

/* A younger file could change again within one tick of its file system's clock. */
#define SETTLE_SECONDS 2

/* The entries that still count, by stamp. */
static json_t *load_entries(const char *memo, const char *boot, int64_t now)
{
    json_t *entries = json_object();
    g_autoptr(json_t) record = tv_json_load(memo, NULL);
    if (tv_json_integer(record, "format", 0) != FORMAT ||
        g_strcmp0(tv_json_text(record, "boot"), boot) != 0)
        return entries;
    const char *stamp = NULL;
    json_t *entry = NULL;
    json_object_foreach (json_object_get(record, "files"), stamp, entry) {
        const int64_t read_at = tv_json_integer(entry, "read_at", 0);
        if (read_at <= now && read_at > now - TV_DIGEST_MEMO_SECONDS)
            json_object_set(entries, stamp, entry);
    }
    return entries;
}

bool tv_digest_recall(const char *memo, const char *path, int64_t now, TvDigest *digest,
                      GError **error)
{
    /* Taken first, so that a write during the reading outdates the entry. */
    const TvStamp stamp = tv_stamp_of(path);
    g_autofree char *boot = NULL;
    if (!stamp.changed_at || now - stamp.changed_at < SETTLE_SECONDS ||
        !g_file_get_contents(BOOT_ID, &boot, NULL, NULL))
        return tv_digest_path(path, digest, error);

    g_autoptr(json_t) entries = load_entries(memo, g_strchomp(boot), now);
    if (tv_digest_parse(tv_json_text(json_object_get(entries, stamp.text), "sha256"), digest))
        return true;
    if (!tv_digest_path(path, digest, error))
        return false;
    json_object_set_new(entries, stamp.text,
                        json_pack("{ss sI}", "sha256", digest->hex, "read_at", (json_int_t)now));
    g_autoptr(json_t) record =
        json_pack("{si ss sO}", "format", FORMAT, "boot", boot, "files", entries);
    if (record)
        tv_json_save(memo, record, NULL);
    return true;
}
