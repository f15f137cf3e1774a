/* The daemon's database, in SQLite. */
#include "base/store.h"

#include "base/json.h"

#include <sqlite3.h>

#define FILE_NAME "state.db"
#define FORMAT 1
#define SCHEMA                                                                                     \
    "BEGIN; CREATE TABLE records (kind TEXT, key TEXT, body TEXT NOT NULL, UNIQUE (kind, key));"   \
    "PRAGMA user_version = " G_STRINGIFY(FORMAT) "; COMMIT"
#define BUSY_PATIENCE_MS 5000

static const char FLUSH_EACH[] = "PRAGMA synchronous = FULL";
static const char FLUSH_LATER[] = "PRAGMA synchronous = NORMAL";

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct TvStore {
    GMutex lock;
    char *path;
    sqlite3 *database;
    /* Parsing these takes as long as running them. */
    sqlite3_stmt *put, *remove;
    const char *durability; /* the pragma in force */
};

static bool fail(const TvStore *store, GError **error)
{
    const int code = sqlite3_errcode(store->database);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return tv_fail(error, TV_ERROR_DAMAGED, "%s is damaged (%s); restore it from a backup",
                       store->path, sqlite3_errmsg(store->database));
    return tv_fail(error, code == SQLITE_FULL ? TV_ERROR_EXHAUSTED : TV_ERROR_HOST,
                   "cannot use %s: %s", store->path, sqlite3_errmsg(store->database));
}

static bool run(const TvStore *store, const char *sql, GError **error)
{
    return sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK || fail(store, error);
}

/* `values` is NULL-ended, and must outlast their use. */
static void bind_all(sqlite3_stmt *statement, const char *const *values)
{
    for (int i = 0; values[i]; i++)
        sqlite3_bind_text(statement, i + 1, values[i], -1, SQLITE_STATIC);
}

/* `value` may be NULL. */
static sqlite3_stmt *prepare(const TvStore *store, const char *sql, const char *value)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL) == SQLITE_OK)
        bind_all(statement, (const char *[]){value, NULL});
    return statement;
}

static bool migrate(const TvStore *store, GError **error)
{
    g_autoptr(sqlite3_stmt) query = prepare(store, "PRAGMA user_version", NULL);
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return fail(store, error);
    const int found = sqlite3_column_int(query, 0);
    sqlite3_reset(query);
    if (found > FORMAT)
        return tv_fail(error, TV_ERROR_DAMAGED,
                       "%s was written by a newer toolvm (format %d); upgrade this one",
                       store->path, found);
    return run(store, "PRAGMA journal_mode = WAL", error) &&
           (found == FORMAT || run(store, SCHEMA, error));
}

static bool prepare_changes(TvStore *store, GError **error)
{
    static const char PUT[] =
        "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT (kind, key) DO UPDATE SET body = ?3";
    static const char REMOVE[] = "DELETE FROM records WHERE kind = ?1 AND key = ?2";
    return ((store->put = prepare(store, PUT, NULL)) &&
            (store->remove = prepare(store, REMOVE, NULL))) ||
           fail(store, error);
}

TvStore *tv_store_open(const char *state, GError **error)
{
    TvStore *store = g_new0(TvStore, 1);
    g_mutex_init(&store->lock);
    store->path = g_build_filename(state, FILE_NAME, NULL);
    const bool opened = sqlite3_open(store->path, &store->database) == SQLITE_OK &&
                        sqlite3_busy_timeout(store->database, BUSY_PATIENCE_MS) == SQLITE_OK;
    if (opened ? migrate(store, error) && prepare_changes(store, error) : fail(store, error))
        return store;
    tv_store_close(store);
    return NULL;
}

void tv_store_close(TvStore *store)
{
    sqlite3_finalize(store->put);
    sqlite3_finalize(store->remove);
    sqlite3_close(store->database);
    g_mutex_clear(&store->lock);
    g_free(store->path);
    g_free(store);
}

bool tv_store_exists(const char *state)
{
    g_autofree char *path = g_build_filename(state, FILE_NAME, NULL);
    struct stat status;
    return stat(path, &status) == 0 && status.st_size > 0;
}

bool tv_store_check_in_place(TvStore *store, GError **error)
{
    TV_LOCKED(&store->lock);
    int moved = 0;
    sqlite3_file_control(store->database, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return !moved || tv_fail(error, TV_ERROR_DAMAGED,
                             "%s was deleted or replaced while in use; put it back", store->path);
}

/* Only when it changes, since the pragma has every statement parsed again. */
static bool set_durability(TvStore *store, TvDurability durability, GError **error)
{
    const char *pragma = durability == TV_OUTLIVE_HOST ? FLUSH_EACH : FLUSH_LATER;
    if (pragma != store->durability && !run(store, pragma, error))
        return false;
    store->durability = pragma;
    return true;
}

bool tv_store_put(TvStore *store, const char *kind, const char *key, const json_t *record,
                  TvDurability durability, GError **error)
{
    g_autofree char *body = record ? tv_json_dump(record) : NULL;
    TV_LOCKED(&store->lock);
    if (!set_durability(store, durability, error))
        return false;
    sqlite3_stmt *change = record ? store->put : store->remove;
    bind_all(change, (const char *[]){kind, key, body, NULL});
    const bool done = sqlite3_step(change) == SQLITE_DONE || fail(store, error);
    sqlite3_reset(change);
    sqlite3_clear_bindings(change);
    return done;
}

json_t *tv_store_list(TvStore *store, const char *kind, GError **error)
{
    TV_LOCKED(&store->lock);
    g_autoptr(json_t) records = json_object();
    g_autoptr(sqlite3_stmt) query =
        prepare(store, "SELECT key, body FROM records WHERE kind = ?1 ORDER BY rowid", kind);
    int step = SQLITE_ERROR;
    while (query && (step = sqlite3_step(query)) == SQLITE_ROW) {
        const unsigned char *body = sqlite3_column_text(query, 1);
        json_t *record = tv_json_parse(body, (size_t)sqlite3_column_bytes(query, 1), error);
        if (!record) {
            g_prefix_error(error, "%s is damaged: ", store->path);
            return NULL;
        }
        json_object_set_new(records, (const char *)sqlite3_column_text(query, 0), record);
    }
    return step == SQLITE_DONE || fail(store, error) ? g_steal_pointer(&records) : NULL;
}

json_t *tv_store_kinds(TvStore *store, const char *word, GError **error)
{
    TV_LOCKED(&store->lock);
    g_autoptr(json_t) kinds = json_array();
    g_autoptr(sqlite3_stmt) query = prepare(
        store, "SELECT DISTINCT kind FROM records WHERE instr(kind || ' ', ?1 || ' ') = 1", word);
    int step = SQLITE_ERROR;
    while (query && (step = sqlite3_step(query)) == SQLITE_ROW)
        json_array_append_new(kinds, json_string((const char *)sqlite3_column_text(query, 0)));
    return step == SQLITE_DONE || fail(store, error) ? g_steal_pointer(&kinds) : NULL;
}
