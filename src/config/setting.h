/* Reads settings, from the config file or from flags, into a struct by a table of its keys. */
#pragma once

#include "config/yaml_tree.h"

#include <stdint.h>

/* One value, with what an error needs in order to say where it came from. */
typedef struct TvSetting {
    const json_t *value;
    const char *key;                /* NULL at the top, and for a list's entry */
    const struct TvSetting *parent; /* NULL at the top */
    const TvYaml *file;             /* NULL for flags */
    const char *folder;             /* where relative paths start */
} TvSetting;

/* A table is an array of these that ends with an empty one. */
typedef struct TvKey TvKey;
typedef bool TvKeyReader(const TvSetting *setting, const TvKey *key, void *field, GError **error);
struct TvKey {
    const char *name;
    TvKeyReader *read;
    size_t offset; /* of the field in the struct */
    int64_t min, max;
};

/* Reads each member of `section` into its field of `target`. A null counts as not stated. */
bool tv_setting_read_section(const TvSetting *section, const TvKey *keys, void *target,
                             GError **error);

/* Fail for a null, where that would lift a guard unnoticed: in one member, or in any. */
bool tv_setting_refuse_blank(const TvSetting *section, const char *name, GError **error);
bool tv_setting_refuse_blanks(const TvSetting *section, GError **error);

/* Readers for an int64_t from key->min to key->max. */
TvKeyReader tv_setting_read_count, tv_setting_read_mebibytes, tv_setting_read_milliseconds;

/* The reader for a bool. */
TvKeyReader tv_setting_read_flag;

/* Readers for a char *. */
TvKeyReader tv_setting_read_name, tv_setting_read_guest_path, tv_setting_read_host_path;

/* Reads a list, or one value as a list of one, by calling `read` on each entry. */
bool tv_setting_read_list(const TvSetting *list, TvKeyReader *read, const TvKey *key, void *field,
                          GError **error);

TvSetting tv_setting_child(const TvSetting *parent, const char *key, const json_t *value);

/* A single value as it was written, for g_free. */
char *tv_setting_text(const TvSetting *setting, GError **error);

/* The index of the value among the NULL-ended `choices`, or -1. */
int tv_setting_choice(const TvSetting *setting, const char *const *choices, GError **error);

/* The absolute form of a host path that is part of the setting. */
char *tv_setting_host_path(const TvSetting *setting, const char *path, GError **error);

/* Sets an error that starts with the setting's place and name, and is false. */
void tv_setting_set_error(const TvSetting *setting, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
#define tv_setting_fail(...) (tv_setting_set_error(__VA_ARGS__), false)
