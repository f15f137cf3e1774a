/* Reads YAML into a JSON tree, and remembers where each key and value stood.
 *
 * A scalar is null or a string, just as it was written, so that `1.10`, `no` and `007` reach the
 * key that knows what they mean. Aliases, tags and repeated keys are refused. */
#pragma once

#include "base/error.h"

#define TV_YAML_DEPTH_MAX 32

typedef struct TvYaml TvYaml;

/* `name` is the file's, for errors, which start with "FILE:LINE:COLUMN: ". */
TvYaml *tv_yaml_parse(const char *name, GBytes *content, GError **error);

/* JSON's null for a file with nothing in it. */
const json_t *tv_yaml_root(const TvYaml *yaml);

/* "FILE:LINE:COLUMN" of a value in the tree, or of a key by the pointer that json_object_foreach
 * gives. NULL for a null value, which has no place of its own. */
char *tv_yaml_place(const TvYaml *yaml, const void *value_or_key);

void tv_yaml_free(TvYaml *yaml);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvYaml, tv_yaml_free)
