/* Scans a call's arguments and results. A relayed text changes only where something is redacted. */
#include "gate/screen.h"

#include "base/json.h"
#include "gate/sieve.h"
#include "sandbox/access.h"
#include "sandbox/screening.h"

/* A token's copy is scanned as the file tools are, and a guest's requests where their bytes pass.
 */
static bool is_screened(const TvCall *call)
{
    const bool is_tokens_copy = call->operation->copies_tree && tv_sieve_covers_streams(call);
    return (call->operation->role == TV_ROLE_AGENT || is_tokens_copy) && !call->intent->exempt &&
           !call->intent->destination;
}

static TvScreening screening_of(const TvCall *call, const char *place, TvScanActions actions)
{
    return tv_screening_of(tv_call_vault(call), call->by.config->policy, place, actions);
}

/* These three return NULL when there is nothing to take out. */

static GString *clean_bytes(TvScreening *screening, const char *bytes, size_t size, bool is_json)
{
    g_autoptr(GArray) finds = tv_screening_run(screening, bytes, size, is_json);
    return finds ? tv_redact(bytes, size, finds) : NULL;
}

static char *clean_text(TvScreening *screening, const char *text, bool is_json)
{
    GString *clean = text ? clean_bytes(screening, text, strlen(text), is_json) : NULL;
    return clean ? g_string_free(clean, false) : NULL;
}

/* Others may hold parts of the tree, so what changes is copied. */
static json_t *clean_tree(TvScreening *screening, json_t *tree)
{
    if (json_is_string(tree)) {
        g_autoptr(GString) clean =
            clean_bytes(screening, json_string_value(tree), json_string_length(tree), false);
        return clean ? tv_json_decode(clean->str, clean->len) : NULL;
    }
    json_t *copy = NULL;
    json_t *member = NULL;
    size_t index = 0;
    json_array_foreach (tree, index, member) {
        json_t *clean = clean_tree(screening, member);
        if (clean)
            json_array_set_new(copy = copy ? copy : json_copy(tree), index, clean);
    }
    const char *key = NULL;
    json_object_foreach (tree, key, member) {
        g_autofree char *clean_key = clean_text(screening, key, false);
        g_autoptr(json_t) clean = clean_tree(screening, member);
        if (!clean_key && !clean)
            continue;
        copy = copy ? copy : json_copy(tree);
        if (clean_key)
            json_object_del(copy, key);
        json_object_set(copy, clean_key ? clean_key : key, clean ? clean : member);
    }
    return copy;
}

static bool conclude(const TvCall *call, const TvScreening *screening, const char *advice,
                     GError **error)
{
    g_autoptr(GError) block = NULL;
    if (!tv_screening_conclude(screening, call->trace->facts, &block))
        return tv_fail(error, TV_ERROR_DENIED, "%s; %s", block->message, advice);
    size_t index = 0;
    const json_t *found = NULL;
    json_array_foreach (screening->found, index, found)
        tv_progress(call->by.warnings, "scanning found %s", json_string_value(found));
    return true;
}

/* What is blocked is taken out too, so that the audit log digests no secret. */
bool tv_screen_arguments(const TvCall *call, json_t *arguments, GError **error)
{
    if (!is_screened(call))
        return true;
    g_auto(TvScreening) screening =
        screening_of(call, "arguments", call->by.config->policy->scan.arguments);
    TvIntent *intent = call->intent;
    g_autofree char *text = clean_text(&screening, intent->text, true);
    if (text && !tv_intent_rewrite(intent, text, error))
        return false;
    if (text && json_object_get(arguments, "params"))
        json_object_set_new(arguments, "params", json_string(text));
    g_autoptr(json_t) tree = intent->text ? NULL : clean_tree(&screening, arguments);
    if (tree) {
        json_object_update(arguments, tree);
        /* By itself, since it may say more than the arguments do, and that must stand. */
        json_object_update_new(intent->arguments, clean_tree(&screening, intent->arguments));
    }
    /* What the client answers a server reaches it as arguments do. */
    screening.cannot_redact = true;
    g_free(clean_text(&screening, tv_round_answers(call->round, TV_ROUND_SERVER), true));
    return conclude(call, &screening, "nothing was done. Call again without it, or ask the user",
                    error);
}

static void clean_in_place(TvScreening *screening, char **text, bool is_json)
{
    char *clean = clean_text(screening, *text, is_json);
    if (clean) {
        g_free(*text);
        *text = clean;
    }
}

/* A server's result, or its error, is JSON text. */
static json_t *clean_relayed(TvScreening *screening, const json_t *result)
{
    const char *key = json_object_get(result, "error") ? "error" : "result";
    g_autofree char *text = clean_text(screening, tv_json_text(result, key), true);
    json_t *copy = text ? json_copy((json_t *)result) : NULL;
    if (copy)
        json_object_set_new(copy, key, json_string(text));
    return copy;
}

void tv_screen_outcome(const TvCall *call, json_t **result, GError **failure)
{
    if (!is_screened(call))
        return;
    g_auto(TvScreening) screening =
        screening_of(call, "results", call->by.config->policy->scan.results);
    json_t *clean =
        call->intent->text ? clean_relayed(&screening, *result) : clean_tree(&screening, *result);
    if (clean) {
        json_decref(*result);
        *result = clean;
    }
    if (*failure)
        clean_in_place(&screening, &(*failure)->message, false);
    if (call->round)
        clean_in_place(&screening, &call->round->questions, true);

    GError *block = NULL;
    if (conclude(
            call, &screening,
            "the call was carried out, and its result is withheld. Ask for less, or tell the user",
            &block))
        return;
    g_clear_pointer(result, json_decref);
    g_clear_error(failure);
    *failure = block;
}

bool tv_screen_notification(const TvCall *call, char **params)
{
    g_auto(TvScreening) screening =
        screening_of(call, "results", call->by.config->policy->scan.results);
    clean_in_place(&screening, params, true);
    return tv_screening_conclude(&screening, call->trace->facts, NULL);
}

char *tv_screen_redacted_arguments(const TvCall *call)
{
    g_autoptr(TvSearcher) searcher = tv_vault_searcher(tv_call_vault(call));
    g_autofree char *text = tv_json_dump(call->intent->arguments);
    return g_string_free(tv_redact_values(searcher, text, true), false);
}
