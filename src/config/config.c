/* The config file. */
#include "config/config.h"

#include "base/digest.h"
#include "base/file.h"

#define POOL_MAX 64
#define SANDBOXES_MAX 65536
#define IDLE_EXIT_MS_MIN 100
#define SNAPSHOT_DISK_MB_MAX (INT64_C(1024) * 1024 * 1024)

static const TvConfig DEFAULTS = {
    .isolation = TV_ISOLATION_AUTO,
    .pool = 2,
    .max_sandboxes = 512,
    .idle_exit_ms = INT64_C(10) * 60 * 1000,
    .idle_pause_ms = INT64_C(5) * 60 * 1000,
    .snapshot_disk_mb = INT64_C(20) * 1024,
};

static const char *const ISOLATIONS[] = {
    [TV_ISOLATION_AUTO] = "auto",
    [TV_ISOLATION_HARDWARE] = "hardware",
    [TV_ISOLATION_EMULATED] = "emulated",
    NULL,
};

const char *tv_isolation_name(TvIsolation isolation)
{
    return ISOLATIONS[isolation];
}

static bool read_isolation(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                           GError **error)
{
    const int choice = tv_setting_choice(setting, ISOLATIONS, error);
    if (choice >= 0)
        *(TvIsolation *)field = (TvIsolation)choice;
    return choice >= 0;
}

static bool read_idle_pause(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    static const char *const NEVER[] = {"never", NULL};
    if (tv_setting_choice(setting, NEVER, NULL) < 0)
        return tv_setting_read_milliseconds(setting, key, field, error);
    *(int64_t *)field = 0;
    return true;
}

bool tv_config_read_grant(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                          GError **error)
{
    return tv_grant_read(setting, *(TvGrant **)field, error);
}

/* Tenants inherit from the other keys, which may come after theirs. */
static bool read_later(const TvSetting *setting G_GNUC_UNUSED, const TvKey *key G_GNUC_UNUSED,
                       void *field G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    return true;
}

#define FIELD(member) offsetof(TvConfig, member)

const TvKey tv_config_keys[] = {
    {"isolation", read_isolation, FIELD(isolation)},
    {"pool", tv_setting_read_count, FIELD(pool), 0, POOL_MAX},
    {"max_sandboxes", tv_setting_read_count, FIELD(max_sandboxes), 1, SANDBOXES_MAX},
    {"idle_exit", tv_setting_read_milliseconds, FIELD(idle_exit_ms), IDLE_EXIT_MS_MIN,
     TV_LIFETIME_MS_MAX},
    {"idle_pause", read_idle_pause, FIELD(idle_pause_ms), 0, TV_LIFETIME_MS_MAX},
    {"snapshot_disk", tv_setting_read_mebibytes, FIELD(snapshot_disk_mb), 1, SNAPSHOT_DISK_MB_MAX},
    {"sandbox", tv_config_read_grant, FIELD(sandbox)},
    {"network", tv_network_config_read, FIELD(network)},
    {"servers", tv_server_list_read, FIELD(servers)},
    {"signers", tv_signers_read, FIELD(signers)},
    {"policy", tv_policy_read, FIELD(policy)},
    {"audit", tv_audit_config_read, FIELD(audit)},
    {"serve", tv_serve_config_read, FIELD(serve)},
    {"cluster", tv_cluster_config_read, FIELD(cluster)},
    {"tenant_defaults", read_later},
    {"tenants", read_later},
    {0},
};

GBytes *tv_config_read(const char *path, GError **error)
{
    struct stat status;
    /* A link that leads nowhere is a config gone astray, and must not pass for no config. */
    if ((lstat(path, &status) < 0 && errno == ENOENT) || g_str_equal(path, "/dev/null"))
        return g_bytes_new_static("", 0);
    if (stat(path, &status) < 0)
        tv_set_errno(error, "cannot read the config file %s", path);
    else if (!S_ISREG(status.st_mode))
        tv_set_error(error, TV_ERROR_INVALID,
                     "the config file %s is %s; put a YAML file there, or name one in "
                     "$TOOLVM_CONFIG",
                     path, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    else
        return tv_file_load(path, TV_CONFIG_BYTES_MAX, error);
    return NULL;
}

TvConfig *tv_config_parse(const char *path, GBytes *content, GError **error)
{
    g_autoptr(TvYaml) file = tv_yaml_parse(path, content, error);
    if (!file)
        return NULL;
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *folder = g_path_get_dirname(absolute);
    const TvSetting top = {.value = tv_yaml_root(file), .file = file, .folder = folder};

    g_autoptr(TvConfig) config = g_atomic_rc_box_new(TvConfig);
    *config = DEFAULTS;
    config->sandbox = tv_grant_new();
    config->servers = tv_server_list_new();
    config->policy = tv_policy_new();
    config->sources = json_object();
    const TvDigest digest =
        tv_digest_bytes(g_bytes_get_data(content, NULL), g_bytes_get_size(content));
    g_autofree char *name = g_utf8_make_valid(absolute, -1);
    json_object_set_new(config->sources, name, json_string(digest.hex));
    return tv_setting_read_section(&top, tv_config_keys, config, error) &&
                   tv_setting_refuse_blank(&top, "isolation", error) &&
                   tv_setting_refuse_blank(&top, "signers", error) &&
                   tv_tenants_read(&top, config, error)
               ? g_steal_pointer(&config)
               : NULL;
}

TvConfig *tv_config_load(const char *path, GError **error)
{
    g_autoptr(GBytes) content = tv_config_read(path, error);
    return content ? tv_config_parse(path, content, error) : NULL;
}

TvConfig *tv_config_variant(const TvConfig *config, TvGrant *sandbox)
{
    TvConfig *variant = g_atomic_rc_box_new(TvConfig);
    *variant = *config;
    variant->whole = NULL;
    variant->sandbox = sandbox;
    variant->servers = g_ptr_array_ref(config->servers);
    variant->sources = json_copy(config->sources);
    variant->origin = tv_config_ref((TvConfig *)config);
    return variant;
}

TvConfig *tv_config_ref(TvConfig *config)
{
    (void)g_atomic_rc_box_acquire(config->whole ? config->whole : config);
    return config;
}

static void clear_config(void *data)
{
    TvConfig *config = data;
    tv_grant_free(config->sandbox);
    g_ptr_array_unref(config->servers);
    json_decref(config->sources);
    if (config->origin) {
        tv_config_unref(config->origin);
        return;
    }
    tv_tenants_free(config->views);
    tv_network_config_clear(&config->network);
    tv_signers_clear(&config->signers);
    tv_policy_free(config->policy);
    tv_audit_config_clear(&config->audit);
    tv_serve_config_clear(&config->serve);
    tv_cluster_config_clear(&config->cluster);
}

void tv_config_unref(TvConfig *config)
{
    if (config)
        g_atomic_rc_box_release_full(config->whole ? config->whole : config, clear_config);
}
