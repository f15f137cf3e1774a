/* Reads settings by a table of their keys. */
#include "config/setting.h"

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

#define QUOTED_MAX 64

TvSetting tv_setting_child(const TvSetting *parent, const char *key, const json_t *value)
{
    return (TvSetting){value, key, parent, parent->file, parent->folder};
}

/* Starts the error as "FILE:LINE:COLUMN: sandbox.memory: ", as far as those parts exist. */
static void locate_error(const TvSetting *setting, const void *culprit, GError **error)
{
    g_autofree char *place = setting->file ? tv_yaml_place(setting->file, culprit) : NULL;
    const char *separator = ": ";
    for (; setting; setting = setting->parent) {
        if (setting->file && !place)
            place = tv_yaml_place(setting->file, setting->key ? (const void *)setting->key
                                                              : (const void *)setting->value);
        if (setting->key) {
            g_autofree char *name = tv_text_printable(setting->key, QUOTED_MAX);
            g_prefix_error(error, "%s%s", name, separator);
            separator = ".";
        }
    }
    if (place)
        g_prefix_error(error, "%s: ", place);
}

void tv_setting_set_error(const TvSetting *setting, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(TV_ERROR, TV_ERROR_INVALID, format, arguments));
    va_end(arguments);
    locate_error(setting, setting->value, error);
}

static bool refuse_unknown(const TvSetting *section, const char *name, const TvKey *keys,
                           GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const TvKey *key = keys; key->name; key++)
        g_ptr_array_add(names, (char *)key->name);
    g_ptr_array_add(names, NULL);
    g_autofree char *all = g_strjoinv(", ", (char **)names->pdata);
    g_autofree char *quoted = tv_text_printable(name, QUOTED_MAX);
    tv_set_error(error, TV_ERROR_INVALID,
                 "unknown key \"%s\"; did you mean \"%s\"? The keys at this level are: %s", quoted,
                 tv_text_nearest(name, (const char *const *)names->pdata), all);
    locate_error(section, name, error);
    return false;
}

bool tv_setting_read_section(const TvSetting *section, const TvKey *keys, void *target,
                             GError **error)
{
    if (section->value && !json_is_null(section->value) && !json_is_object(section->value))
        return tv_setting_fail(section, error,
                               "expected lines of `key: value`, with a space after the colon");
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)section->value, name, value) {
        const TvKey *key = keys;
        while (key->name && !g_str_equal(key->name, name))
            key++;
        if (!key->name)
            return refuse_unknown(section, name, keys, error);
        const TvSetting member = tv_setting_child(section, name, value);
        if (!json_is_null(value) && !key->read(&member, key, (char *)target + key->offset, error))
            return false;
    }
    return true;
}

bool tv_setting_refuse_blank(const TvSetting *section, const char *name, GError **error)
{
    void *at = json_object_iter_at((json_t *)section->value, name);
    const TvSetting member =
        tv_setting_child(section, json_object_iter_key(at), json_object_iter_value(at));
    return !json_is_null(member.value) ||
           tv_setting_fail(&member, error, "has no value; give it one, or take it out");
}

bool tv_setting_refuse_blanks(const TvSetting *section, GError **error)
{
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)section->value, name, value)
        if (!tv_setting_refuse_blank(section, name, error))
            return false;
    return true;
}

bool tv_setting_read_list(const TvSetting *list, TvKeyReader *read, const TvKey *key, void *field,
                          GError **error)
{
    if (!json_is_array(list->value))
        return read(list, key, field, error);
    size_t index = 0;
    const json_t *value = NULL;
    json_array_foreach (list->value, index, value) {
        const TvSetting entry = tv_setting_child(list, NULL, value);
        if (!json_is_null(value) && !read(&entry, key, field, error))
            return false;
    }
    return true;
}

char *tv_setting_text(const TvSetting *setting, GError **error)
{
    const json_t *value = setting->value;
    const char *text = json_string_value(value);
    if (json_is_object(value))
        tv_setting_set_error(setting, error,
                             "expected one value, not `key: value`; quote text that holds \": \"");
    else if (json_is_array(value))
        tv_setting_set_error(setting, error, "expected one value, not a list");
    else if (json_is_null(value))
        tv_setting_set_error(setting, error, "has no value; write \"\" for an empty one");
    else if (text && !tv_json_plain(value))
        tv_setting_set_error(setting, error, "text cannot hold a NUL; take it out");
    else
        return text ? g_strdup(text) : tv_json_dump(value);
    return NULL;
}

static bool refuse_text(const TvSetting *setting, const char *text, const char *wanted,
                        GError **error)
{
    g_autofree char *quoted = tv_text_printable(text, QUOTED_MAX);
    return tv_setting_fail(setting, error, "expected %s, not \"%s\"", wanted, quoted);
}

int tv_setting_choice(const TvSetting *setting, const char *const *choices, GError **error)
{
    g_autofree char *text = tv_setting_text(setting, error);
    if (!text)
        return -1;
    for (int i = 0; choices[i]; i++)
        if (g_ascii_strcasecmp(choices[i], text) == 0)
            return i;
    g_autofree char *all = g_strjoinv(", ", (char **)choices);
    g_autofree char *wanted = g_strconcat("one of ", all, NULL);
    refuse_text(setting, text, wanted, error);
    return -1;
}

bool tv_setting_read_count(const TvSetting *setting, const TvKey *key, void *field, GError **error)
{
    g_autofree char *text = tv_setting_text(setting, error);
    if (!text)
        return false;
    if (g_ascii_string_to_signed(g_strstrip(text), 10, key->min, key->max, field, NULL))
        return true;
    g_autofree char *wanted = g_strdup_printf(
        "a whole number from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT, key->min, key->max);
    return refuse_text(setting, text, wanted, error);
}

typedef struct {
    bool (*parse)(const char *text, int64_t *amount, GError **error);
    char *(*format)(int64_t amount);
    int64_t step; /* what the field counts in; amounts round up to it */
} Measure;

static bool read_amount(const TvSetting *setting, const TvKey *key, const Measure *measure,
                        int64_t *field, GError **error)
{
    g_autofree char *text = tv_setting_text(setting, error);
    if (!text)
        return false;
    int64_t amount = 0;
    if (!measure->parse(text, &amount, error)) {
        locate_error(setting, setting->value, error);
        return false;
    }
    if (amount < key->min * measure->step || amount > key->max * measure->step) {
        g_autofree char *min = measure->format(key->min * measure->step);
        g_autofree char *max = measure->format(key->max * measure->step);
        g_autofree char *wanted = g_strdup_printf("%s to %s", min, max);
        return refuse_text(setting, text, wanted, error);
    }
    *field = (amount + measure->step - 1) / measure->step;
    return true;
}

bool tv_setting_read_mebibytes(const TvSetting *setting, const TvKey *key, void *field,
                               GError **error)
{
    static const Measure SIZE = {tv_size_parse, tv_size_format, TV_MIB};
    return read_amount(setting, key, &SIZE, field, error);
}

bool tv_setting_read_milliseconds(const TvSetting *setting, const TvKey *key, void *field,
                                  GError **error)
{
    static const Measure DURATION = {tv_duration_parse, tv_duration_format, 1};
    return read_amount(setting, key, &DURATION, field, error);
}

bool tv_setting_read_flag(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                          GError **error)
{
    const int choice =
        tv_setting_choice(setting, (const char *const[]){"false", "true", NULL}, error);
    *(bool *)field = choice == 1;
    return choice >= 0;
}

bool tv_setting_read_name(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED, void *field,
                          GError **error)
{
    char **name = field;
    *name = tv_setting_text(setting, error);
    return *name && (**name || refuse_text(setting, *name, "a name", error));
}

bool tv_setting_read_guest_path(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED,
                                void *field, GError **error)
{
    char **path = field;
    *path = tv_setting_text(setting, error);
    return *path &&
           (**path == '/' ||
            refuse_text(setting, *path, "a path in the sandbox that starts with /", error));
}

bool tv_setting_read_host_path(const TvSetting *setting, const TvKey *key G_GNUC_UNUSED,
                               void *field, GError **error)
{
    g_autofree char *text = tv_setting_text(setting, error);
    if (!text || (!*text && !refuse_text(setting, text, "a path", error)))
        return false;
    char **path = field;
    *path = tv_setting_host_path(setting, text, error);
    return *path != NULL;
}

char *tv_setting_host_path(const TvSetting *setting, const char *path, GError **error)
{
    if (path[0] == '~' && path[1] && path[1] != '/') {
        refuse_text(setting, path, "~/ for your own home folder, or else a full path", error);
        return NULL;
    }
    g_autofree char *expanded =
        path[0] == '~' ? g_build_filename(g_get_home_dir(), path + 1, NULL) : g_strdup(path);
    g_autofree char *absolute = g_canonicalize_filename(expanded, setting->folder);
    /* Grants travel and are stored as JSON. */
    if (g_utf8_validate(absolute, -1, NULL))
        return g_steal_pointer(&absolute);
    refuse_text(setting, absolute, "a path in UTF-8 (a link to it will do)", error);
    return NULL;
}
