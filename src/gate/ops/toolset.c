/* The tools and skills of Claude Managed Agents. */
#include "base/text.h"
#include "gate/ops/ops.h"
#include "sandbox/toolset_driver.h"

#include <math.h>

#define PREFIX "agent_"
#define BASH_MS 295000
#define GREP_MS 60000
#define ID_MAX 256
#define COMMAND_MAX (1 << 20)
#define CONTENT_MAX (16 << 20)
#define LEAST (-0x1p53)

/* With no dots left, so that the policy judges the path that the driver opens. */
static json_t *full_path(const TvCall *call, const char *path)
{
    g_autofree char *workdir = tv_command_path(call->sandbox, NULL);
    g_autofree char *full = g_canonicalize_filename(path ? path : ".", workdir);
    return json_string(g_str_has_prefix(full, "//") ? full + 1 : full);
}

static json_t *place_of(const TvCall *call)
{
    const char *name = tv_json_text(call->arguments, "name");
    const char *within = tv_json_text(call->arguments, "within");
    g_autofree char *skill = name ? g_strconcat("skills/", name, NULL) : NULL;
    const char *path = within ? within : tv_json_text(call->arguments, "path");
    return full_path(call, skill ? skill : path);
}

static bool resolve(const TvCall *call, TvIntent *intent, G_GNUC_UNUSED GError **error)
{
    /* An approval is for the same arguments, and a model's second try has another id. */
    json_object_del(intent->arguments, "call");
    if (json_object_get(call->arguments, "call"))
        json_object_set(call->trace->facts, "tool_use", json_object_get(call->arguments, "call"));
    return true;
}

static bool resolve_path(const TvCall *call, TvIntent *intent, GError **error)
{
    json_object_set_new(intent->arguments, "path", place_of(call));
    return resolve(call, intent, error);
}

/* A search reads files that it does not name. With no `path`, a rule that tests one cannot tell,
 * and so holds it back. */
static bool resolve_grep(const TvCall *call, TvIntent *intent, GError **error)
{
    json_object_set_new(intent->arguments, "within", place_of(call));
    return resolve(call, intent, error);
}

/* 0 if the model left it open. */
static int64_t asked_ms(const TvCall *call)
{
    const double asked = json_number_value(json_object_get(call->arguments, "timeout_ms"));
    return asked > 0 ? llround(ceil(MIN(asked, BASH_MS))) : 0;
}

static void restate_bash(const TvCall *call, TvIntent *intent)
{
    /* A rule about commands must not refuse a bare restart. */
    if (!json_object_get(intent->arguments, "command"))
        json_object_set_new(intent->arguments, "command", json_string(""));
    if (asked_ms(call))
        json_object_set_new(intent->arguments, "timeout_s",
                            json_real((double)asked_ms(call) / 1000));
}

static bool resolve_skill(const TvCall *call, TvIntent *intent, GError **error)
{
    const char *name = tv_json_text(call->arguments, "name");
    if (!strchr(name, '/') && !g_str_equal(name, ".") && !g_str_equal(name, ".."))
        return resolve_path(call, intent, error);
    g_autofree char *quoted = tv_text_printable(name, ID_MAX);
    return tv_fail(error, TV_ERROR_INVALID, "\"%s\" cannot name a skill's folder; rename the skill",
                   quoted);
}

static json_t *order_of(const TvCall *call, int64_t limit_ms)
{
    json_t *order = json_pack("{ss so so sI}", "tool", call->operation->name + strlen(PREFIX),
                              "workdir", full_path(call, NULL), "full_path", place_of(call),
                              "limit_ms", (json_int_t)limit_ms);
    json_object_update(order, (json_t *)call->arguments);
    return order;
}

static json_t *use_for(const TvCall *call, int64_t wanted_ms, GError **error)
{
    int64_t granted_ms = 0;
    if (!tv_call_prepare(call, error) ||
        !tv_call_timeout_or(call, call->sandbox, 0, &granted_ms, error))
        return NULL;
    const int64_t limit_ms = granted_ms ? MIN(wanted_ms, granted_ms) : wanted_ms;
    g_autoptr(json_t) order = order_of(call, limit_ms);
    return tv_toolset_driver_ask(call->sandbox, &call->by, order, limit_ms, error);
}

static json_t *bash(const TvCall *call, GError **error)
{
    return use_for(call, asked_ms(call) ? asked_ms(call) : BASH_MS, error);
}

static json_t *use(const TvCall *call, GError **error)
{
    return use_for(call, GREP_MS, error);
}

static json_t *skill(const TvCall *call, GError **error)
{
    g_autoptr(json_t) greeting = json_pack("{ss}", "tool", "hello");
    g_autoptr(json_t) greeted =
        tv_call_prepare(call, error)
            ? tv_toolset_driver_ask(call->sandbox, &call->by, greeting, 0, error)
            : NULL;
    g_autoptr(json_t) order = order_of(call, 0);
    return greeted && tv_call_start_streaming(call, error)
               ? tv_toolset_driver_feed(call->sandbox, &call->by, order, call->stream, error)
               : NULL;
}

#define FIELD_CALL                                                                                 \
    {                                                                                              \
        "call", TV_TYPE_TEXT, "Its id. A sandbox runs each once.", .required = true, .min = 1,     \
                                                                   .max = ID_MAX                   \
    }
#define FIELD_THREAD                                                                               \
    {                                                                                              \
        "thread", TV_TYPE_TEXT, "Whose shell.", .max = ID_MAX                                      \
    }
#define FIELD_FILE                                                                                 \
    {                                                                                              \
        "path", TV_TYPE_TEXT, "The file.", .required = true, .min = 1                              \
    }
#define FIELD_PATTERN                                                                              \
    {                                                                                              \
        "pattern", TV_TYPE_TEXT, "What to look for.", .required = true, .min = 1, .max = 65536     \
    }

static const TvField BASH[] = {
    TV_FIELD_SANDBOX,
    FIELD_CALL,
    FIELD_THREAD,
    {"command", TV_TYPE_TEXT, "For the thread's lasting shell.", .max = COMMAND_MAX},
    {"restart", TV_TYPE_FLAG, "First replace the shell."},
    {"timeout_ms", TV_TYPE_NUMBER, "When to kill the shell.", .min = LEAST},
    {0},
};

static const TvField READ[] = {
    TV_FIELD_SANDBOX,
    FIELD_CALL,
    FIELD_FILE,
    {"first_line", TV_TYPE_INTEGER, "Counted from 1.", .min = LEAST},
    {"last_line", TV_TYPE_INTEGER, "Below 1 for the end.", .min = LEAST},
    {0},
};

static const TvField WRITE[] = {
    TV_FIELD_SANDBOX,
    FIELD_CALL,
    FIELD_FILE,
    {"content", TV_TYPE_CONTENT, "The whole file.", .max = CONTENT_MAX},
    {0},
};

static const TvField EDIT[] = {
    TV_FIELD_SANDBOX,
    FIELD_CALL,
    FIELD_FILE,
    {"old_string", TV_TYPE_CONTENT, "The exact text to replace.", .required = true, .min = 1,
     .max = CONTENT_MAX},
    {"new_string", TV_TYPE_CONTENT, "What takes its place.", .required = true, .max = CONTENT_MAX},
    {"replace_all", TV_TYPE_FLAG, "Replace it everywhere."},
    {0},
};

static const TvField GLOB[] = {
    TV_FIELD_SANDBOX, FIELD_CALL, FIELD_PATTERN, {"path", TV_TYPE_TEXT, "The folder."}, {0},
};

static const TvField GREP[] = {
    TV_FIELD_SANDBOX, FIELD_CALL, FIELD_PATTERN, {"within", TV_TYPE_TEXT, "A folder or file."}, {0},
};

static const TvField SKILL[] = {
    TV_FIELD_SANDBOX,
    {"name", TV_TYPE_TEXT, "Of its folder.", .required = true, .min = 1, .max = ID_MAX},
    {0},
};

static const TvField STOP[] = {TV_FIELD_SANDBOX, FIELD_THREAD, {0}};

#define READS(tool) .judged_as = (tool), .no_tool = true, .effect = TV_EFFECT_READ
#define WRITES(tool)                                                                               \
    .judged_as = (tool), .no_tool = true, .effect = TV_EFFECT_WRITE, .destructive = true

const TvOperation tv_toolset_operations[] = {
    {PREFIX "bash", WRITES("exec"), .arguments = BASH, .restate = restate_bash, .resolve = resolve,
     .handle = bash},
    {PREFIX "read", READS("read_file"), .arguments = READ, .resolve = resolve_path, .handle = use},
    {PREFIX "write", WRITES("write_file"), .arguments = WRITE, .resolve = resolve_path,
     .handle = use},
    {PREFIX "edit", WRITES("edit_file"), .arguments = EDIT, .resolve = resolve_path, .handle = use},
    {PREFIX "glob", READS("list_files"), .arguments = GLOB, .resolve = resolve_path, .handle = use},
    {PREFIX "grep", READS("read_file"), .arguments = GREP, .resolve = resolve_grep, .handle = use},
    {PREFIX "skill", WRITES("write_file"), .arguments = SKILL, .resolve = resolve_skill,
     .handle = skill},
    {PREFIX "stop", WRITES("process"), .arguments = STOP, .resolve = resolve, .handle = use},
    {0},
};
