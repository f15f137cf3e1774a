/* Reads YAML into a JSON tree. */
#include "config/yaml_tree.h"

#include <yaml.h>

#include "base/text.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_event_t, yaml_event_delete)

struct TvYaml {
    char *name;
    json_t *root;
    GHashTable *marks; /* a value or a key -> yaml_mark_t */
};

typedef struct {
    TvYaml *yaml;
    yaml_parser_t *parser;
    const char *bytes;
    size_t size;
} Reader;

static char *describe(const TvYaml *yaml, yaml_mark_t mark)
{
    return g_strdup_printf("%s:%zu:%zu", yaml->name, mark.line + 1, mark.column + 1);
}

static bool refuse(const Reader *reader, yaml_mark_t mark, const char *complaint, GError **error)
{
    g_autofree char *place = describe(reader->yaml, mark);
    return tv_fail(error, TV_ERROR_INVALID, "%s: %s", place, complaint);
}

static void remember(const Reader *reader, const void *value_or_key, yaml_mark_t mark)
{
    g_hash_table_insert(reader->yaml->marks, (void *)value_or_key, g_memdup2(&mark, sizeof mark));
}

/* For bytes that it cannot decode, libyaml gives an offset alone. */
static yaml_mark_t mark_at(const char *bytes, size_t offset)
{
    yaml_mark_t mark = {0};
    for (size_t i = 0; i < offset; i++) {
        mark.line += bytes[i] == '\n';
        mark.column = bytes[i] == '\n' ? 0 : mark.column + 1;
    }
    return mark;
}

static bool refuse_syntax(const Reader *reader, GError **error)
{
    const yaml_parser_t *parser = reader->parser;
    g_autoptr(GString) complaint = g_string_new(parser->problem);
    if (parser->error == YAML_READER_ERROR) {
        g_string_append(complaint, "; save the file as plain text in UTF-8");
        return refuse(reader, mark_at(reader->bytes, parser->problem_offset), complaint->str,
                      error);
    }
    if (parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '\t')
        return refuse(reader, parser->problem_mark, "YAML allows no tab here; use spaces", error);

    if (parser->context)
        g_string_append_printf(complaint, " (%s, from line %zu)", parser->context,
                               parser->context_mark.line + 1);
    g_string_prepend(complaint, "not valid YAML: ");
    g_string_append(complaint, "; check the indentation, and quote values that hold punctuation");
    /* Text pasted from a web page holds these, and they look like spaces. */
    const char *unseen = memmem(reader->bytes, reader->size, "\u00a0", strlen("\u00a0"));
    if (unseen)
        g_string_append_printf(complaint, "; line %zu has a no-break space, so retype its spaces",
                               mark_at(reader->bytes, (size_t)(unseen - reader->bytes)).line + 1);
    return refuse(reader, parser->problem_mark, complaint->str, error);
}

static bool has_tag(const yaml_event_t *event)
{
    return (event->type == YAML_SCALAR_EVENT && event->data.scalar.tag) ||
           (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.tag) ||
           (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.tag);
}

/* Replaces `event` with the next one. */
static bool advance(const Reader *reader, yaml_event_t *event, GError **error)
{
    yaml_event_delete(event);
    if (!yaml_parser_parse(reader->parser, event))
        return refuse_syntax(reader, error);
    if (event->type == YAML_ALIAS_EVENT)
        return refuse(reader, event->start_mark,
                      "aliases are not supported; write the value out, or quote it if it starts "
                      "with *",
                      error);
    if (has_tag(event))
        return refuse(reader, event->start_mark,
                      "tags are not supported; remove it, or quote a value that starts with !",
                      error);
    if (event->type == YAML_SCALAR_EVENT &&
        memchr(event->data.scalar.value, '\0', event->data.scalar.length))
        return refuse(reader, event->start_mark, "text cannot hold a NUL; take it out", error);
    return true;
}

static json_t *read_scalar(const yaml_event_t *event)
{
    static const char *const NULLS[] = {"", "~", "null", "Null", "NULL", NULL};
    const char *text = (const char *)event->data.scalar.value;
    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && g_strv_contains(NULLS, text))
        return json_null();
    return json_string_nocheck(text); /* libyaml has checked the encoding */
}

static json_t *read_value(const Reader *reader, const yaml_event_t *first, int depth,
                          GError **error);

static bool read_entries(const Reader *reader, json_t *list, int depth, GError **error)
{
    g_auto(yaml_event_t) event = {0};
    while (advance(reader, &event, error)) {
        if (event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (json_array_append_new(list, read_value(reader, &event, depth, error)) < 0)
            return false;
    }
    return false;
}

static const char *stored_key(json_t *object, const char *key)
{
    return json_object_iter_key(json_object_iter_at(object, key));
}

static bool check_key(const Reader *reader, json_t *object, const yaml_event_t *event,
                      GError **error)
{
    if (event->type != YAML_SCALAR_EVENT)
        return refuse(reader, event->start_mark,
                      "a key must be plain text; quote a value that starts with { or [", error);
    const char *earlier = stored_key(object, (const char *)event->data.scalar.value);
    if (!earlier)
        return true;
    const yaml_mark_t *first = g_hash_table_lookup(reader->yaml->marks, earlier);
    g_autofree char *quoted = tv_text_printable(earlier, 64);
    g_autofree char *complaint = g_strdup_printf(
        "\"%s\" is already set on line %zu; keep one of the two", quoted, first->line + 1);
    return refuse(reader, event->start_mark, complaint, error);
}

static bool read_members(const Reader *reader, json_t *object, int depth, GError **error)
{
    g_auto(yaml_event_t) key = {0};
    g_auto(yaml_event_t) value = {0};
    while (advance(reader, &key, error)) {
        if (key.type == YAML_MAPPING_END_EVENT)
            return true;
        if (!check_key(reader, object, &key, error) || !advance(reader, &value, error))
            return false;
        const char *name = (const char *)key.data.scalar.value;
        if (json_object_set_new_nocheck(object, name, read_value(reader, &value, depth, error)) < 0)
            return false;
        remember(reader, stored_key(object, name), key.start_mark);
    }
    return false;
}

static json_t *read_value(const Reader *reader, const yaml_event_t *first, int depth,
                          GError **error)
{
    g_autoptr(json_t) value = NULL;
    bool whole = true;
    if (first->type == YAML_SCALAR_EVENT) {
        value = read_scalar(first);
    } else if (depth == TV_YAML_DEPTH_MAX) {
        whole = refuse(reader, first->start_mark,
                       "nested more than " G_STRINGIFY(TV_YAML_DEPTH_MAX) " levels deep", error);
    } else if (first->type == YAML_SEQUENCE_START_EVENT) {
        value = json_array();
        whole = read_entries(reader, value, depth + 1, error);
    } else {
        value = json_object();
        whole = read_members(reader, value, depth + 1, error);
    }
    if (!whole)
        return NULL;
    if (!json_is_null(value))
        remember(reader, value, first->start_mark);
    return g_steal_pointer(&value);
}

/* Empty documents, such as a stray `---` makes, are passed over. */
static bool read_stream(const Reader *reader, GError **error)
{
    g_auto(yaml_event_t) event = {0};
    while (advance(reader, &event, error)) {
        if (event.type == YAML_STREAM_END_EVENT)
            return true;
        if (event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        const yaml_mark_t start = event.start_mark;
        g_autoptr(json_t) document =
            advance(reader, &event, error) ? read_value(reader, &event, 0, error) : NULL;
        if (!document)
            return false;
        if (json_is_null(reader->yaml->root))
            reader->yaml->root = g_steal_pointer(&document);
        else if (!json_is_null(document))
            return refuse(reader, start, "a second document starts here; remove the ---", error);
    }
    return false;
}

TvYaml *tv_yaml_parse(const char *name, GBytes *content, GError **error)
{
    g_autoptr(TvYaml) yaml = g_new(TvYaml, 1);
    *yaml = (TvYaml){g_strdup(name), json_null(), g_hash_table_new_full(NULL, NULL, NULL, g_free)};

    size_t size = 0;
    const char *bytes = g_bytes_get_data(content, &size);
    g_auto(yaml_parser_t) parser = {0};
    if (!yaml_parser_initialize(&parser))
        g_error("out of memory");
    const Reader reader = {yaml, &parser, bytes ? bytes : "", size};
    yaml_parser_set_input_string(&parser, (const unsigned char *)reader.bytes, size);
    return read_stream(&reader, error) ? g_steal_pointer(&yaml) : NULL;
}

const json_t *tv_yaml_root(const TvYaml *yaml)
{
    return yaml->root;
}

char *tv_yaml_place(const TvYaml *yaml, const void *value_or_key)
{
    const yaml_mark_t *mark = g_hash_table_lookup(yaml->marks, value_or_key);
    return mark ? describe(yaml, *mark) : NULL;
}

void tv_yaml_free(TvYaml *yaml)
{
    if (!yaml)
        return;
    g_free(yaml->name);
    json_decref(yaml->root);
    g_hash_table_unref(yaml->marks);
    g_free(yaml);
}
