/* Follows edits to config files.
 *
 * An edit changes what stat says, unless it falls in the same tick of the file system's clock as
 * the edit before. So stat is believed only once that tick is surely over; until then each call
 * compares the bytes. */
#include "config/live.h"

/* Longer than the coarsest tick in use, which is 2 s. */
#define SETTLE_SECONDS 3

typedef struct {
    struct stat status; /* from just before `content` was read */
    bool settled;
    GBytes *content;
    TvConfig *good;
    GError *problem; /* with the file as it is now */
} Followed;

struct TvLiveConfigs {
    GMutex lock;
    GHashTable *files; /* path -> Followed */
};

static void free_followed(void *data)
{
    Followed *file = data;
    g_bytes_unref(file->content);
    tv_config_unref(file->good);
    g_clear_error(&file->problem);
    g_free(file);
}

TvLiveConfigs *tv_live_configs_new(void)
{
    TvLiveConfigs *configs = g_new0(TvLiveConfigs, 1);
    g_mutex_init(&configs->lock);
    configs->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_followed);
    return configs;
}

void tv_live_configs_free(TvLiveConfigs *configs)
{
    if (!configs)
        return;
    g_hash_table_unref(configs->files);
    g_mutex_clear(&configs->lock);
    g_free(configs);
}

/* ctime, since a program can put mtime back. */
static bool same_status(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static void refresh(Followed *file, const char *path)
{
    const int64_t now = g_get_real_time() / G_USEC_PER_SEC;
    struct stat status = {0};
    const bool exists = stat(path, &status) == 0;
    if (exists && file->settled && same_status(&status, &file->status))
        return;

    g_autoptr(GError) problem = NULL;
    g_autoptr(GBytes) content = tv_config_read(path, &problem);
    file->status = status;
    file->settled = exists && content && now - status.st_ctim.tv_sec >= SETTLE_SECONDS;
    if (content && file->content && g_bytes_equal(content, file->content))
        return;

    TvConfig *config = content ? tv_config_parse(path, content, &problem) : NULL;
    if (config) {
        tv_config_unref(file->good);
        file->good = config;
    }
    g_bytes_unref(file->content);
    file->content = g_steal_pointer(&content);
    g_clear_error(&file->problem);
    file->problem = g_steal_pointer(&problem);
}

TvConfig *tv_live_config(TvLiveConfigs *configs, const char *path, char **warning, GError **error)
{
    TV_LOCKED(&configs->lock);
    Followed *file = g_hash_table_lookup(configs->files, path);
    if (!file) {
        file = g_new0(Followed, 1);
        g_hash_table_insert(configs->files, g_strdup(path), file);
    }
    refresh(file, path);

    if (!file->good) {
        g_propagate_error(error, g_error_copy(file->problem));
        return NULL;
    }
    if (file->problem && warning)
        *warning =
            g_strdup_printf("%s (the last good config stays in force)", file->problem->message);
    return tv_config_ref(file->good);
}
