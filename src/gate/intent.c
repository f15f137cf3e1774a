/* What a call means to do. */
#include "gate/intent.h"

#include "base/json.h"
#include "config/spelling.h"
#include "gate/call.h"

/* The log has the name in plain text, also of a call that is refused. MCP advises 128. */
#define NAME_BYTES_MAX 512

void tv_intent_init(TvIntent *intent, const TvOperation *operation, const json_t *arguments)
{
    *intent = (TvIntent){
        .tool = g_strdup(operation->name),
        .arguments = json_is_object(arguments) ? json_copy((json_t *)arguments) : json_object(),
        .effect = operation->effect,
        .exempt = operation->exempt,
    };
    for (const TvField *field = operation->arguments; field && field->name; field++)
        if (field->secret)
            json_object_del(intent->arguments, field->name);
}

void tv_intent_judge_as(TvIntent *intent, const char *tool)
{
    g_free(intent->tool);
    intent->tool = g_strdup(tool);
}

static void liken(TvIntent *intent, const TvOperation *operation, TvRole role)
{
    if (!operation->judged_as || (operation->copies_tree && role == TV_ROLE_OPERATOR))
        return;
    tv_intent_judge_as(intent, operation->judged_as);
    if (!operation->copies_tree)
        return;
    json_object_set(intent->arguments, "tree", json_object_get(intent->arguments, "path"));
    tv_intent_leave_open(intent, "path");
}

void tv_intent_restate(TvIntent *intent, const TvCall *call)
{
    liken(intent, call->operation, call->role);
    if (call->operation->restate)
        call->operation->restate(call, intent);
}

void tv_intent_leave_open(TvIntent *intent, const char *argument)
{
    json_object_set_new(intent->arguments, argument,
                        json_stringn(TV_VALUE_OPEN, sizeof TV_VALUE_OPEN - 1));
}

static const char *after_string(const char *quote)
{
    const char *at = quote + 1;
    while (*(at += strcspn(at, "\"\\")) == '\\' && at[1])
        at += 2;
    return *at ? at + 1 : at;
}

json_t *tv_intent_parse(const char *text, GError **error)
{
    g_autoptr(GString) marked = g_string_new(NULL);
    const char *copied = text;
    for (const char *at = text; *(at += strcspn(at, "\"-0123456789"));) {
        if (*at == '"') {
            at = after_string(at);
            continue;
        }
        const size_t length = strspn(at, "+-.0123456789eE");
        if (tv_number_read(at, length, NULL) == TV_NUMBER_INEXACT) {
            g_string_append_len(marked, copied, at - copied);
            g_string_append_printf(marked, "\"\\u0000%.*s\"", (int)length, at);
            copied = at + length;
        }
        at += length;
    }
    if (copied == text)
        return tv_json_parse(text, strlen(text), error);
    g_string_append(marked, copied);
    return tv_json_parse(marked->str, marked->len, error);
}

/* Some servers, such as those in Go, read "Arguments" as "arguments". */
static bool is_unambiguous(const json_t *params, GError **error)
{
    static const char *const JUDGED[] = {"name", "arguments", "uri"};
    for (size_t i = 0; i < G_N_ELEMENTS(JUDGED); i++)
        if (tv_key_has_twin(params, JUDGED[i]))
            return tv_fail(error, TV_ERROR_INVALID,
                           "the params spell \"%s\" in another way; write it just so, and once",
                           JUDGED[i]);
    return true;
}

bool tv_intent_rewrite(TvIntent *intent, const char *params, GError **error)
{
    g_autoptr(json_t) tree = tv_intent_parse(params, error);
    if (!tree)
        return false;
    if (!json_is_object(tree))
        return tv_fail(error, TV_ERROR_INVALID, "the params must be an object");
    if (!is_unambiguous(tree, error))
        return false;
    const char *name = intent->method;
    json_t *arguments = tree;
    if (g_str_equal(intent->method, "tools/call")) {
        name = tv_json_plain(json_object_get(tree, "name"));
        arguments = json_object_get(tree, "arguments");
        if (!name)
            return tv_fail(error, TV_ERROR_INVALID, "the params need a tool's `name`");
        if (strlen(name) > NAME_BYTES_MAX)
            return tv_fail(error, TV_ERROR_INVALID, "a tool's `name` has at most %d bytes",
                           NAME_BYTES_MAX);
        if (arguments && !json_is_null(arguments) && !json_is_object(arguments))
            return tv_fail(error, TV_ERROR_INVALID, "the `arguments` must be an object");
    } else {
        json_object_del(tree, "_meta");
    }
    char *text = g_strdup(params);
    g_free(intent->text);
    intent->text = text;
    g_free(intent->tool);
    intent->tool = g_strconcat(intent->server, "__", name, NULL);
    json_decref(intent->arguments);
    intent->arguments = json_is_object(arguments) ? json_incref(arguments) : json_object();
    return true;
}

bool tv_intent_relay(TvIntent *intent, const char *server, const char *method, const char *params,
                     GError **error)
{
    intent->server = g_strdup(server);
    intent->method = g_strdup(method);
    return tv_intent_rewrite(intent, params ? params : "{}", error);
}

void tv_intent_clear(TvIntent *intent)
{
    g_free(intent->tool);
    json_decref(intent->arguments);
    g_free(intent->text);
    g_free(intent->server);
    g_free(intent->method);
    g_free(intent->destination);
}
