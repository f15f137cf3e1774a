/* Reads, writes, edits and lists a sandbox's files. */
#include "sandbox/files.h"
#include "base/text.h"
#include "gate/ops/ops.h"
#include "sandbox/capture.h"
#include "sandbox/edit.h"

#include <inttypes.h>

#define READ_DEFAULT (64 << 10)
/* A client takes a message of 10 MiB, and JSON may swell what was read 12-fold. */
#define READ_MAX (512 << 10)
#define WRITE_MAX (6 << 20)
#define DEPTH_MAX 32
#define CHARACTER_MAX 4

static const char *const ENCODINGS[] = {"text", "base64", NULL};

static char *path_of(const TvCall *call)
{
    return tv_command_path(call->sandbox, tv_json_text(call->arguments, "path"));
}

static bool is_base64(const TvCall *call)
{
    return g_strcmp0(tv_json_text(call->arguments, "encoding"), "base64") == 0;
}

static json_t *encode(const GString *content)
{
    g_autofree char *digits = g_base64_encode((const guchar *)content->str, content->len);
    return json_string(digits);
}

static json_t *read_file(const TvCall *call, GError **error)
{
    g_autofree char *path = path_of(call);
    const int64_t offset = tv_json_integer(call->arguments, "offset", 0);
    const int64_t limit = tv_json_integer(call->arguments, "limit", READ_DEFAULT);
    int64_t size = 0;
    /* One byte more shows whether it goes on, since a file in /proc states no size. */
    g_autoptr(GString) content =
        tv_files_read(call->sandbox, &call->by, path, offset, limit + 1, &size, error);
    if (!content)
        return NULL;
    const bool more = (int64_t)content->len > limit;
    if (more)
        g_string_truncate(content, is_base64(call) ? (size_t)limit
                                                   : tv_whole_characters(content->str, limit));
    json_t *text = is_base64(call) ? encode(content) : tv_json_decode(content->str, content->len);
    const bool lossy =
        !is_base64(call) && (json_string_length(text) != content->len ||
                             memcmp(json_string_value(text), content->str, content->len) != 0);
    return json_pack("{ss so sI so? sb}", "path", path, "content", text, "size", (json_int_t)size,
                     "next_offset", more ? json_integer(offset + (int64_t)content->len) : NULL,
                     "lossy", lossy);
}

static void narrate_rest(const json_t *result, GString *text)
{
    const int64_t size = tv_json_integer(result, "size", 0);
    const int64_t next = tv_json_integer(result, "next_offset", 0);
    g_string_append(text, "\n[The file goes on");
    if (size > next)
        g_string_append_printf(text, ", to %" PRId64 " bytes", size);
    g_string_append_printf(text, ". Read it again with offset %" PRId64 ".]", next);
}

static void narrate_read(const json_t *result, GString *text)
{
    const json_t *content = json_object_get(result, "content");
    g_string_append_len(text, json_string_value(content), (gssize)json_string_length(content));
    if (text->len == 0)
        g_string_append_printf(text, "[Nothing to read: the file has %" PRId64 " bytes.]",
                               tv_json_integer(result, "size", 0));
    if (tv_json_integer(result, "next_offset", 0))
        narrate_rest(result, text);
    if (tv_json_flag(result, "lossy"))
        g_string_append(text, "\n[Bytes that are not UTF-8 were replaced. For the exact ones, read "
                              "it with encoding base64.]");
}

/* GLib's decoder would skip what is not base64, and so write other bytes than were meant. */
static guchar *decode(const json_t *content, gsize *size, GError **error)
{
    const char *text = json_string_value(content);
    size_t digits = 0;
    size_t padding = 0;
    for (const char *at = text; *at; at++) {
        digits += !g_ascii_isspace(*at);
        padding += *at == '=';
    }
    size_t valid = strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/ \r\n");
    valid += strspn(text + valid, "= \r\n");
    if (valid == json_string_length(content) && digits % 4 == 0 && padding <= 2)
        return g_base64_decode(text, size);
    tv_set_error(error, TV_ERROR_INVALID,
                 "content is not padded base64; encode it again, or leave out encoding");
    return NULL;
}

static json_t *write_file(const TvCall *call, GError **error)
{
    const json_t *given = json_object_get(call->arguments, "content");
    TvContent content = {json_string_value(given), json_string_length(given), -1};
    g_autofree guchar *decoded = NULL;
    if (is_base64(call) &&
        !(content.bytes = (char *)(decoded = decode(given, &content.size, error))))
        return NULL;

    const char *mode = tv_json_text(call->arguments, "mode");
    guint64 bits = 0;
    if (mode && !g_ascii_string_to_unsigned(mode, 8, 0, 07777, &bits, NULL)) {
        tv_set_error(error, TV_ERROR_INVALID, "mode must be octal digits, such as \"755\"");
        return NULL;
    }
    content.mode = mode ? (int)bits : -1;
    g_autofree char *path = path_of(call);
    bool created = false;
    return tv_files_write(call->sandbox, &call->by, path, &content, &created, error)
               ? json_pack("{ss sI sb}", "path", path, "size", (json_int_t)content.size, "created",
                           created)
               : NULL;
}

static void narrate_write(const json_t *result, GString *text)
{
    g_string_append_printf(text, "%s %s, with %" PRId64 " bytes.",
                           tv_json_flag(result, "created") ? "Created" : "Replaced",
                           tv_json_text(result, "path"), tv_json_integer(result, "size", 0));
}

static json_t *edit_file(const TvCall *call, GError **error)
{
    const TvEdit edit = {tv_json_text(call->arguments, "old_string"),
                         tv_json_text(call->arguments, "new_string"),
                         tv_json_flag(call->arguments, "replace_all")};
    g_autofree char *path = path_of(call);
    int64_t count = 0;
    return tv_edit_file(call->sandbox, &call->by, path, &edit, &count, error)
               ? json_pack("{ss sI}", "path", path, "replacements", (json_int_t)count)
               : NULL;
}

static void narrate_edit(const json_t *result, GString *text)
{
    const int64_t count = tv_json_integer(result, "replacements", 0);
    g_string_append_printf(text, "Edited %s in %" PRId64 " place%s.", tv_json_text(result, "path"),
                           count, count == 1 ? "" : "s");
}

static json_t *list_files(const TvCall *call, GError **error)
{
    g_autofree char *path = path_of(call);
    json_t *listing = tv_files_list(call->sandbox, &call->by, path,
                                    tv_json_integer(call->arguments, "depth", 1), error);
    if (listing)
        json_object_set_new(listing, "path", json_string(path));
    return listing;
}

static void narrate_entry(const json_t *entry, GString *text)
{
    const char *type = tv_json_text(entry, "type");
    const char *link = tv_json_text(entry, "target");
    /* A name with a line break in it would pass for two entries. */
    g_autofree char *name = tv_text_printable(tv_json_text(entry, "name"), PATH_MAX);
    g_autofree char *target = link ? tv_text_printable(link, PATH_MAX) : NULL;
    g_string_append_printf(text, "\n%s", name);
    if (g_str_equal(type, "directory"))
        g_string_append_c(text, '/');
    else if (target)
        g_string_append_printf(text, " -> %s", target);
    else if (g_str_equal(type, "file"))
        g_string_append_printf(text, " (%" PRId64 " bytes)", tv_json_integer(entry, "size", 0));
}

static void narrate_list(const json_t *result, GString *text)
{
    const json_t *entries = json_object_get(result, "entries");
    g_string_append_printf(text, "%s%s", tv_json_text(result, "path"),
                           json_array_size(entries) ? ":" : " is empty.");
    for (size_t i = 0; i < json_array_size(entries); i++)
        narrate_entry(json_array_get(entries, i), text);
    if (tv_json_flag(result, "truncated"))
        g_string_append_printf(text, "\n[Cut at %zu entries. List a folder inside, or use find.]",
                               json_array_size(entries));
}

#define FIELD_PATH                                                                                 \
    {                                                                                              \
        "path", TV_TYPE_TEXT, "In the sandbox; a relative one starts where commands do.",          \
            .required = true, .min = 1                                                             \
    }
#define FIELD_FULL_PATH                                                                            \
    {                                                                                              \
        "path", TV_TYPE_TEXT, "The absolute path.", .required = true                               \
    }
#define FIELD_ENCODING                                                                             \
    {                                                                                              \
        "encoding", TV_TYPE_TEXT, "Of content. The default is text.", .choices = ENCODINGS         \
    }

static const TvField READ[] = {
    TV_FIELD_SANDBOX,
    FIELD_PATH,
    {"offset", TV_TYPE_INTEGER, "The byte to start at."},
    {"limit", TV_TYPE_INTEGER, "The most bytes to read. The default is 65536.",
     .min = CHARACTER_MAX, .max = READ_MAX},
    FIELD_ENCODING,
    {0},
};

static const TvField READ_RESULTS[] = {
    FIELD_FULL_PATH,
    {"content", TV_TYPE_CONTENT, "What was read.", .required = true},
    {"size", TV_TYPE_INTEGER, "Of the whole file, in bytes.", .required = true},
    {"next_offset", TV_TYPE_INTEGER, "Where to read on.", .required = true, .nullable = true},
    {"lossy", TV_TYPE_FLAG, "Bytes that are not UTF-8 were replaced.", .required = true},
    {0},
};

static const TvField WRITE[] = {
    TV_FIELD_SANDBOX,
    FIELD_PATH,
    {"content", TV_TYPE_CONTENT, "The whole file.", .required = true, .max = WRITE_MAX},
    FIELD_ENCODING,
    {"mode", TV_TYPE_TEXT, "In octal, such as \"755\". A file keeps its own; a new one gets 644."},
    {0},
};

static const TvField WRITE_RESULTS[] = {
    FIELD_FULL_PATH,
    {"size", TV_TYPE_INTEGER, "In bytes.", .required = true},
    {"created", TV_TYPE_FLAG, "There was no such file.", .required = true},
    {0},
};

static const TvField EDIT[] = {
    TV_FIELD_SANDBOX,
    FIELD_PATH,
    {"old_string", TV_TYPE_TEXT, "The exact text to replace.", .required = true, .min = 1,
     .max = TV_EDIT_MAX},
    {"new_string", TV_TYPE_TEXT, "What takes its place.", .required = true, .max = TV_EDIT_MAX},
    {"replace_all", TV_TYPE_FLAG, "Replace it everywhere. Otherwise it must occur once."},
    {0},
};

static const TvField EDIT_RESULTS[] = {
    FIELD_FULL_PATH,
    {"replacements", TV_TYPE_INTEGER, "How many places changed.", .required = true},
    {0},
};

static const TvField LIST[] = {
    TV_FIELD_SANDBOX,
    {"path", TV_TYPE_TEXT, "A folder in the sandbox. The default is where commands start."},
    {"depth", TV_TYPE_INTEGER, "How many levels to list. The default is 1.", .min = 1,
     .max = DEPTH_MAX},
    {0},
};

static const TvField ENTRY[] = {
    {"name", TV_TYPE_TEXT, "Its path from the folder.", .required = true},
    {"type", TV_TYPE_TEXT, "file, directory, symlink or other.", .required = true},
    {"size", TV_TYPE_INTEGER, "In bytes.", .required = true},
    {"mode", TV_TYPE_TEXT, "In octal.", .required = true},
    {"target", TV_TYPE_TEXT, "Of a link."},
    {0},
};

static const TvField LIST_RESULTS[] = {
    FIELD_FULL_PATH,
    {"entries", TV_TYPE_RECORDS, "Level by level.", .required = true, .members = ENTRY},
    {"truncated", TV_TYPE_FLAG, "There are more.", .required = true},
    {0},
};

const TvOperation tv_file_operations[] = {
    {"read_file", "Read a file", "Reads a file in a sandbox, or a part of a long one.",
     TV_ROLE_AGENT, TV_EFFECT_READ, .idempotent = true, .arguments = READ, .results = READ_RESULTS,
     .handle = read_file, .narrate = narrate_read},
    {"write_file", "Write a file",
     "Creates or replaces a file in a sandbox, and makes the folders that it needs.", TV_ROLE_AGENT,
     TV_EFFECT_WRITE, .destructive = true, .idempotent = true, .arguments = WRITE,
     .results = WRITE_RESULTS, .handle = write_file, .narrate = narrate_write},
    {"edit_file", "Edit a file", "Replaces an exact piece of text in a sandbox's file.",
     TV_ROLE_AGENT, TV_EFFECT_WRITE, .destructive = true, .arguments = EDIT,
     .results = EDIT_RESULTS, .handle = edit_file, .narrate = narrate_edit},
    {"list_files", "List files", "Lists a folder in a sandbox.", TV_ROLE_AGENT, TV_EFFECT_READ,
     .idempotent = true, .arguments = LIST, .results = LIST_RESULTS, .handle = list_files,
     .narrate = narrate_list},
    {0},
};
