/* Follows edits to config files.
 *
 * An edit changes what stat says, unless it falls in the same tick of the file system's clock as
 * the edit before. So stat is believed only once that tick is surely over; until then each call
 * compares the bytes. */
#include "config/live.h"

#include "base/stamp.h"
#include "config/project.h"

/* Longer than the coarsest tick in use, which is 2 s. */
#define SETTLE_SECONDS 3

typedef struct {
    TvStamp stamp; /* from just before `content` was read */
    bool settled;
    GBytes *content;
    GError *problem; /* with the file as it is now */
} Watched;

typedef struct {
    Watched file;
    TvConfig *good;
} Followed;

typedef struct {
    Watched file, record;
    TvConfig *user;   /* that `joined` was made of */
    TvConfig *joined; /* NULL while the project is not trusted */
} Project;

struct TvLiveConfigs {
    GMutex lock;
    GHashTable *files;    /* path -> Followed */
    GHashTable *projects; /* the config's path, a line break and the project's -> Project */
};

static void watched_clear(Watched *file)
{
    g_bytes_unref(file->content);
    g_clear_error(&file->problem);
}

static void free_followed(void *data)
{
    Followed *followed = data;
    watched_clear(&followed->file);
    tv_config_unref(followed->good);
    g_free(followed);
}

static void free_project(void *data)
{
    Project *project = data;
    watched_clear(&project->file);
    watched_clear(&project->record);
    tv_config_unref(project->user);
    tv_config_unref(project->joined);
    g_free(project);
}

TvLiveConfigs *tv_live_configs_new(void)
{
    TvLiveConfigs *configs = g_new0(TvLiveConfigs, 1);
    g_mutex_init(&configs->lock);
    configs->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_followed);
    configs->projects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_project);
    return configs;
}

void tv_live_configs_free(TvLiveConfigs *configs)
{
    if (!configs)
        return;
    g_hash_table_unref(configs->files);
    g_hash_table_unref(configs->projects);
    g_mutex_clear(&configs->lock);
    g_free(configs);
}

/* True when the file may have changed since the last look. */
static bool look(Watched *file, const char *path)
{
    const int64_t now = g_get_real_time() / G_USEC_PER_SEC;
    const TvStamp stamp = tv_stamp_of(path);
    if (file->settled && g_str_equal(stamp.text, file->stamp.text))
        return false;

    g_autoptr(GError) problem = NULL;
    g_autoptr(GBytes) content = tv_config_read(path, &problem);
    file->stamp = stamp;
    file->settled = stamp.changed_at && content && now - stamp.changed_at >= SETTLE_SECONDS;
    if (content && file->content && g_bytes_equal(content, file->content))
        return false;

    watched_clear(file);
    file->content = g_steal_pointer(&content);
    file->problem = g_steal_pointer(&problem);
    return true;
}

static bool has_guards(const TvConfig *config)
{
    return config->policy->is_stated || config->signers.allowed ||
           config->isolation == TV_ISOLATION_HARDWARE;
}

/* An editor empties or removes a file just before it writes it, and the defaults allow all. */
static TvConfig *parse_edit(const char *path, Watched *file, const TvConfig *good)
{
    if (g_bytes_get_size(file->content) || !good || !has_guards(good))
        return tv_config_parse(path, file->content, &file->problem);
    tv_set_error(&file->problem, TV_ERROR_INVALID,
                 "%s had a policy, signers or hardware isolation, and is now empty or gone; for "
                 "the defaults, write {} in it",
                 path);
    return NULL;
}

TvConfig *tv_live_config(TvLiveConfigs *configs, const char *path, char **warning, GError **error)
{
    TV_LOCKED(&configs->lock);
    Followed *followed = g_hash_table_lookup(configs->files, path);
    if (!followed) {
        followed = g_new0(Followed, 1);
        g_hash_table_insert(configs->files, g_strdup(path), followed);
    }
    Watched *file = &followed->file;
    TvConfig *edited =
        look(file, path) && file->content ? parse_edit(path, file, followed->good) : NULL;
    if (edited) {
        tv_config_unref(followed->good);
        followed->good = edited;
    }

    if (!followed->good) {
        g_propagate_error(error, g_error_copy(file->problem));
        return NULL;
    }
    if (file->problem && warning)
        *warning =
            g_strdup_printf("%s (the last good config stays in force)", file->problem->message);
    return tv_config_ref(followed->good);
}

/* NULL when the project in `folder` is not trusted, with an error if its user would not expect
 * that. The file of a project that was never trusted is not even opened. */
static TvConfig *join_if_trusted(TvLiveConfigs *configs, const char *path, TvConfig *user,
                                 const char *state, const char *folder, GError **error)
{
    g_autofree char *record = tv_trust_path(state, folder);
    if (access(record, F_OK) < 0)
        return NULL;
    g_autofree char *file = g_build_filename(folder, TV_PROJECT_FILE, NULL);
    g_autofree char *key = g_strjoin("\n", path, folder, NULL);
    TV_LOCKED(&configs->lock);
    Project *project = g_hash_table_lookup(configs->projects, key);
    if (!project) {
        project = g_new0(Project, 1);
        g_hash_table_insert(configs->projects, g_steal_pointer(&key), project);
    }
    const bool edited = look(&project->file, file);
    const bool recorded = look(&project->record, record);
    if (!edited && !recorded && project->user == user)
        return project->joined ? tv_config_ref(project->joined) : NULL;

    const bool applied = project->joined != NULL;
    g_clear_pointer(&project->joined, tv_config_unref);
    tv_config_unref(project->user);
    project->user = tv_config_ref(user);
    if (project->file.content && tv_trust_covers(state, folder, project->file.content))
        project->joined = tv_project_join(user, folder, project->file.content, error);
    else if (applied)
        tv_set_error(error, TV_ERROR_DENIED, "it has changed, and needs `toolvm trust` again");
    return project->joined ? tv_config_ref(project->joined) : NULL;
}

TvConfig *tv_live_config_in(TvLiveConfigs *configs, const char *path, const char *state,
                            const char *folder, char **warning, GError **error)
{
    g_autoptr(TvConfig) user = tv_live_config(configs, path, warning, error);
    g_autofree char *project = user ? tv_project_find(folder) : NULL;
    if (!project)
        return g_steal_pointer(&user);

    g_autoptr(GError) problem = NULL;
    g_autoptr(TvConfig) joined = join_if_trusted(configs, path, user, state, project, &problem);
    if (joined && tv_project_check_paths(joined, &problem))
        return g_steal_pointer(&joined);
    if (problem && warning && !*warning)
        *warning =
            g_strdup_printf("%s/" TV_PROJECT_FILE " does not apply: %s", project, problem->message);
    return g_steal_pointer(&user);
}
