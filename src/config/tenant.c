/* Works out each tenant's view of the config. */
#include "config/config.h"

#include "base/json.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-"
#define EVERY "*"
#define COUNT_MAX 1000000
#define MB_MAX (INT64_C(1) << 36)
#define MONTHLY_MS_MAX (INT64_C(1) << 48)
#define WINDOW_MS_MAX (INT64_C(24) * 3600 * 1000)

/* These keys of a grant lead to the local user's own files and secrets. */
static const char *const PERSONAL[] = {"mounts",  "copy",           "workspace",
                                       "secrets", "expose_secrets", NULL};

bool tv_tenant_check_name(const char *name, GError **error)
{
    return (g_ascii_isalnum(*name) && !name[strspn(name, NAME_CHARACTERS)] &&
            strlen(name) <= TV_TENANT_NAME_MAX) ||
           tv_fail(error, TV_ERROR_INVALID,
                   "a tenant's name has up to %d letters, digits, dots, dashes and underscores, "
                   "and starts with a letter or digit",
                   TV_TENANT_NAME_MAX);
}

char *tv_tenant_folder(const char *folder, const char *tenant)
{
    return tv_tenant_is_local(tenant) ? g_strdup(folder)
                                      : g_build_filename(folder, "tenants", tenant, NULL);
}

static bool read_sandbox(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                         GError **error)
{
    TvGrant **grant = field;
    g_autoptr(TvGrant) stated = tv_grant_new();
    if (!tv_grant_read(setting, stated, error) || !tv_setting_refuse_blanks(setting, error))
        return false;
    g_autoptr(json_t) inherited = tv_grant_to_json(*grant);
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)setting->value, name, value)
        json_object_del(inherited, name);
    g_autoptr(TvGrant) kept = tv_grant_parse(inherited, "/", error);
    if (!kept)
        return false;
    tv_grant_free(*grant);
    *grant = tv_grant_merge(kept, stated);
    return true;
}

static bool read_servers(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    g_ptr_array_unref(*(GPtrArray **)field);
    *(GPtrArray **)field = tv_server_list_new();
    return tv_server_list_read(setting, key, field, error);
}

static bool read_rate(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                      GError **error)
{
    TvRate *rate = field;
    g_autofree char *text = tv_setting_text(setting, error);
    return text && ((tv_rate_parse(text, &rate->count, &rate->window_ms) &&
                     rate->count <= COUNT_MAX && rate->window_ms <= WINDOW_MS_MAX) ||
                    tv_setting_fail(setting, error,
                                    "expected requests/time, such as 50/second or 1000/5m, with up "
                                    "to %d requests and a day",
                                    COUNT_MAX));
}

static bool read_monthly(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                         GError **error)
{
    static const TvKey KEYS[] = {
        {"vcpu", tv_setting_read_milliseconds, offsetof(struct TvMonthly, vcpu_ms), 1,
         MONTHLY_MS_MAX},
        {"gib", tv_setting_read_milliseconds, offsetof(struct TvMonthly, gib_ms), 1,
         MONTHLY_MS_MAX},
        {"egress", tv_setting_read_mebibytes, offsetof(struct TvMonthly, egress_mb), 1, MB_MAX},
        {0},
    };
    return tv_setting_read_section(setting, KEYS, field, error);
}

static bool read_share(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                       GError **error)
{
    static const char *const KINDS[] = {"sandboxes", "snapshots", "volumes", NULL};
    const int choice = tv_setting_choice(setting, KINDS, error);
    if (choice >= 0)
        *(unsigned *)field |= 1U << choice;
    return choice >= 0;
}

static bool read_shares(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    *(unsigned *)field = 0;
    return tv_setting_read_list(setting, read_share, key, field, error);
}

static bool check_other(const TvSetting *setting, const char *name, GError **error)
{
    g_autoptr(GError) problem = NULL;
    if (!tv_tenant_check_name(name, &problem))
        return tv_setting_fail(setting, error, "%s", problem->message);
    return !tv_tenant_is_local(name) ||
           tv_setting_fail(setting, error,
                           TV_TENANT_LOCAL " is the tenant of this host's own user, whose settings "
                                           "are those at the top; name another");
}

static bool read_overseen(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                          GError **error)
{
    g_autofree char *name = tv_setting_text(setting, error);
    if (!name || (!g_str_equal(name, EVERY) && !check_other(setting, name, error)))
        return false;
    tv_json_add_text(field, name);
    return true;
}

static bool read_oversees(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    return tv_setting_read_list(setting, read_overseen, key, *(json_t **)field = json_array(),
                                error);
}

#define FIELD(member) offsetof(TvConfig, member)

/* The defaults take all but the first. */
static const TvKey KEYS[] = {
    {"oversees", read_oversees, FIELD(tenant.oversees)},
    {"sandbox", read_sandbox, FIELD(sandbox)},
    {"servers", read_servers, FIELD(servers)},
    {"share", read_shares, FIELD(tenant.shares)},
    {"max_sandboxes", tv_setting_read_count, FIELD(tenant.max_sandboxes), 1, COUNT_MAX},
    {"max_cpus", tv_setting_read_count, FIELD(tenant.max_cpus), 1, COUNT_MAX},
    {"max_memory", tv_setting_read_mebibytes, FIELD(tenant.max_memory_mb), TV_MEMORY_MB_MIN,
     MB_MAX},
    {"max_disk", tv_setting_read_mebibytes, FIELD(tenant.max_disk_mb), TV_DISK_MB_MIN, MB_MAX},
    {"max_requests", tv_setting_read_count, FIELD(tenant.max_requests), 1, COUNT_MAX},
    {"max_rate", read_rate, FIELD(tenant.max_rate)},
    {"monthly", read_monthly, FIELD(tenant.monthly)},
    {0},
};

static void free_view(void *data)
{
    TvConfig *view = data;
    tv_grant_free(view->sandbox);
    g_ptr_array_unref(view->servers);
    json_decref(view->tenant.oversees);
    g_free(view);
}

void tv_tenants_free(GHashTable *views)
{
    if (views)
        g_hash_table_unref(views);
}

static TvConfig *add_view(TvConfig *config, const char *name, const TvConfig *model)
{
    TvConfig *view = g_memdup2(model, sizeof *model);
    view->whole = config;
    g_autoptr(TvGrant) nothing = tv_grant_new();
    view->sandbox = tv_grant_merge(model->sandbox, nothing);
    view->servers = g_ptr_array_ref(model->servers);
    g_hash_table_insert(config->views, g_strdup(name), view);
    return view;
}

/* Returns whether it had any. */
static bool remove_personal(json_t *settings)
{
    bool had = false;
    for (const char *const *key = PERSONAL; *key; key++)
        had |= json_object_del(settings, *key) == 0;
    return had;
}

static TvConfig *add_defaults(TvConfig *config, GError **error)
{
    g_autoptr(json_t) settings = tv_grant_to_json(config->sandbox);
    remove_personal(settings);
    g_autoptr(TvGrant) grant = tv_grant_parse(settings, "/", error);
    g_autoptr(GPtrArray) servers = tv_server_list_new();
    for (guint i = 0; i < config->servers->len; i++) {
        const TvServerSpec *spec = config->servers->pdata[i];
        g_autoptr(json_t) granted = tv_grant_to_json(spec->grant);
        if (!remove_personal(granted))
            g_ptr_array_add(servers, tv_server_spec_ref(spec));
    }
    TvConfig model = *config;
    model.sandbox = grant;
    model.servers = servers;
    return grant ? add_view(config, EVERY, &model) : NULL;
}

static bool check_apart(const TvSetting *setting, const TvGrant *grant, GError **error)
{
    for (guint i = 0; i < grant->mounts->len; i++) {
        const TvMount *mount = grant->mounts->pdata[i];
        if (mount->mode != TV_MOUNT_READ_ONLY && !tv_mount_is_volume(mount))
            return tv_setting_fail(setting, error,
                                   "every tenant would read what the others write in %s; use a "
                                   "volume, or mount a folder under each tenant",
                                   mount->source);
    }
    return true;
}

/* A key whose lines are all commented out could mean "none" as well as "inherit". */
static bool read_terms(const TvSetting *setting, const TvKey *keys, TvConfig *view, GError **error)
{
    return tv_setting_read_section(setting, keys, view, error) &&
           tv_setting_refuse_blanks(setting, error);
}

static bool read_defaults(const TvSetting *setting, TvConfig *defaults, GError **error)
{
    bool sound = read_terms(setting, KEYS + 1, defaults, error) &&
                 check_apart(setting, defaults->sandbox, error);
    for (guint i = 0; sound && i < defaults->servers->len; i++)
        sound = check_apart(setting, ((TvServerSpec *)defaults->servers->pdata[i])->grant, error);
    return sound;
}

bool tv_tenants_read(const TvSetting *top, TvConfig *config, GError **error)
{
    config->views = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_view);
    const TvSetting common =
        tv_setting_child(top, "tenant_defaults", json_object_get(top->value, "tenant_defaults"));
    TvConfig *defaults = add_defaults(config, error);
    if (!defaults || !read_defaults(&common, defaults, error))
        return false;

    const TvSetting all = tv_setting_child(top, "tenants", json_object_get(top->value, "tenants"));
    if (all.value && !json_is_null(all.value) && !json_is_object(all.value))
        return tv_setting_fail(&all, error, "expected a `NAME:` line for each tenant");
    if (json_object_size(all.value) > TV_TENANTS_MAX)
        return tv_setting_fail(&all, error, "the most that it takes is %d", TV_TENANTS_MAX);
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)all.value, name, value) {
        const TvSetting section = tv_setting_child(&all, name, value);
        if (!check_other(&section, name, error) ||
            !read_terms(&section, KEYS, add_view(config, name, defaults), error))
            return false;
    }
    return true;
}

const TvConfig *tv_config_for(const TvConfig *config, const char *tenant)
{
    if (tv_tenant_is_local(tenant))
        return config->whole ? config->whole : config;
    const TvConfig *view = g_hash_table_lookup(config->views, tenant);
    return view ? view : g_hash_table_lookup(config->views, EVERY);
}

bool tv_tenant_oversees(const TvConfig *config, const char *home, const char *other)
{
    const json_t *names = tv_config_for(config, home)->tenant.oversees;
    return tv_tenant_is_local(home) || g_str_equal(home, other) ||
           (!tv_tenant_is_local(other) &&
            (tv_json_has_text(names, EVERY) || tv_json_has_text(names, other)));
}

void tv_tenants_add_names(const TvConfig *config, json_t *names)
{
    g_autoptr(GList) listed = g_hash_table_get_keys(config->views);
    for (const GList *link = listed; link; link = link->next)
        if (!g_str_equal(link->data, EVERY))
            tv_json_add_text(names, link->data);
}
