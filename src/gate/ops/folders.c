/* Describes, makes, moves, removes and watches what is in a sandbox's folders. */
#include "base/text.h"
#include "config/subtree.h"
#include "gate/authorize.h"
#include "gate/ops/file_party.h"
#include "gate/sieve.h"

#include <limits.h>

/* For the whole of one request, which a guest could otherwise drag out entry by entry. */
#define DEADLINE_MS 300000
#define WATCH_TICK_MS 1000
#define LAST_SECOND INT64_C(253402300799) /* of the year 9999 */

static json_t *text_of(const TvMessage *entry, const char *key)
{
    const char *text = tv_message_text(entry, key);
    return text ? tv_json_decode(text, strnlen(text, PATH_MAX)) : NULL;
}

static json_t *metadata_of(const TvMessage *entry)
{
    json_t *metadata = json_object();
    for (const char *pair = NULL; (pair = tv_message_next(entry, "metadata", pair));) {
        const char *sign = strchr(pair, '=');
        if (sign) /* A key that is not UTF-8 is left out. */
            json_object_setn_new(metadata, pair, (size_t)(sign - pair),
                                 tv_json_decode(sign + 1, strlen(sign + 1)));
    }
    return metadata;
}

static int64_t number_up_to(const TvMessage *entry, const char *key, int64_t most)
{
    const int64_t number = tv_message_number(entry, key, 0);
    return CLAMP(number, 0, most);
}

static json_t *describe(const TvMessage *entry)
{
    json_t *description =
        json_pack("{so* so*}", "event", text_of(entry, "event"), "at", text_of(entry, "at"));
    if (!tv_message_text(entry, "type"))
        return description;
    g_autofree char *time =
        tv_text_time(number_up_to(entry, "mtime", LAST_SECOND) * G_USEC_PER_SEC +
                         number_up_to(entry, "mtime_ns", 999999999) / 1000,
                     true);
    json_object_update_new(
        description,
        json_pack("{so so sI sI so* so* ss so* so}", "path",
                  tv_file_path(tv_message_text(entry, "name")), "type", text_of(entry, "type"),
                  "size", (json_int_t)number_up_to(entry, "size", INT64_MAX), "mode",
                  (json_int_t)number_up_to(entry, "mode", 07777), "owner", text_of(entry, "owner"),
                  "group", text_of(entry, "group"), "modified_at", time, "target",
                  text_of(entry, "target"), "metadata", metadata_of(entry)));
    return description;
}

static bool pass_entry(const TvFileParty *party, TvSieve *sieve, TvMessage *entry, GError **error)
{
    g_string_append_len(sieve->held, entry->bytes, entry->head.size);
    g_autoptr(GString) clean = tv_sieve_release(sieve, true, error);
    if (!clean)
        return false;
    memcpy(entry->bytes, clean->str, clean->len);
    g_autoptr(json_t) description = describe(entry);
    return party->take_entry(description, party->data) || tv_fail_cancelled(error);
}

/* Hands each entry to the party. A watch lasts for as long as the party likes. */
static json_t *relay(const TvCall *call, TvMessage *request, GError **error)
{
    const bool is_watch = tv_message_says(request, "do", "watch");
    g_auto(TvErrand) errand = {0};
    if (!tv_file_begin(call, &errand, request, error))
        return NULL;
    errand.wait.patience_ms = is_watch ? WATCH_TICK_MS : 0;
    errand.wait.deadline_ms = is_watch ? 0 : tv_clock_ms() + DEADLINE_MS;
    const TvFileParty *party = call->context;
    g_auto(TvSieve) sieve = tv_sieve_for_results(call);
    while (!is_watch || party->goes_on(party->data)) {
        TV_AUTO_MESSAGE entry = NULL;
        const TvFlow flow = tv_file_receive(&errand, &entry);
        if (is_watch && flow == TV_FLOW_CANCELLED)
            break;
        if (is_watch && flow == TV_FLOW_TIMED_OUT)
            continue;
        if (!(entry ? pass_entry(party, &sieve, entry, error)
                    : tv_file_check(call, &errand, flow, error)))
            return NULL;
        if (!entry) {
            const int64_t number = tv_message_number(tv_stream_result(errand.stream), "watch", 0);
            return json_pack("{so*}", "watch", number ? json_integer(number) : NULL);
        }
    }
    return json_object();
}

/* Each of these is the guest's request of the same name, with the same fields. */
static json_t *ask_guest(const TvCall *call, GError **error)
{
    TvMessage *request = tv_file_request(call, call->operation->name + strlen("file_"));
    tv_message_add(&request, "to", tv_json_text(call->arguments, "to"));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)call->arguments, key, value)
        if (json_is_integer(value) || json_is_true(value))
            tv_message_add_number(&request, key,
                                  json_is_true(value) ? 1 : json_integer_value(value));
    return relay(call, request, error);
}

/* A rule allows a list only if it allows each entry. */
static void judge_all_below(const TvCall *call, TvIntent *intent)
{
    TvPolicyCase seen = tv_policy_case_of(&call->by, call->role, call->operation);
    seen.tool = intent->tool;
    g_autoptr(json_t) paths = json_array();
    for (const char *const *key = (const char *const[]){"path", "to", NULL}; *key; key++) {
        const char *path = tv_json_text(call->arguments, *key);
        if (!path)
            continue;
        json_array_append_new(paths, json_string(path));
        tv_subtree_add_folders(call->by.config->policy, &seen, path, paths);
    }
    if (json_array_size(paths) > 1)
        json_object_set(intent->arguments, "path", paths);
}

static void restate_look(const TvCall *call, TvIntent *intent)
{
    if (tv_json_integer(call->arguments, "depth", 1) > 1 ||
        tv_json_flag(call->arguments, "recursive"))
        judge_all_below(call, intent);
}

static bool permit_move(const TvCall *call, GError **error)
{
    TvPolicyCase reading =
        tv_policy_case_of(&call->by, call->role, tv_operation_find("file_download"));
    reading.tool = "read_file";
    return tv_subtree_check_rename(call->by.config->policy, &reading,
                                   tv_json_text(call->arguments, "path"),
                                   tv_json_text(call->arguments, "to"), error);
}

#define PLACE TV_FIELD_SANDBOX, TV_FIELD_FILE_PATH, TV_FIELD_FILE_USER

static const TvField PLAIN[] = {PLACE, {0}};

/* An empty path would stand for the whole home. */
#define NAMED_PLACE                                                                                \
    TV_FIELD_SANDBOX, {"path", TV_TYPE_TEXT, "What is to go.", .required = true, .min = 1},        \
        TV_FIELD_FILE_USER

static const TvField REMOVE[] = {NAMED_PLACE, {0}};

static const TvField WALK[] = {
    PLACE,
    {"depth", TV_TYPE_INTEGER, "How many levels to list. The default is 1.", .min = 1},
    {0},
};

static const TvField MOVE[] = {
    NAMED_PLACE,
    {"to", TV_TYPE_TEXT, "Its new path.", .required = true, .min = 1},
    {0},
};

static const TvField WATCH[] = {
    PLACE,
    {"recursive", TV_TYPE_FLAG, "Watch the folders in it too."},
    {"entries", TV_TYPE_FLAG, "Describe the file of each event."},
    {"mounts", TV_TYPE_FLAG, "Watch it even if it is in a mount."},
    {0},
};

static const TvField WATCH_READ[] = {
    PLACE,
    {"watch", TV_TYPE_INTEGER, "As file_watch_start gave it, for that path.", .required = true},
    {"stop", TV_TYPE_FLAG, "End the watch instead."},
    {0},
};

#define LOOKS                                                                                      \
    .effect = TV_EFFECT_READ, .handle = ask_guest, .judged_as = "list_files",                      \
    .restate = restate_look, .no_tool = true
#define CHANGES                                                                                    \
    .effect = TV_EFFECT_WRITE, .handle = ask_guest, .judged_as = "write_file", .no_tool = true

const TvOperation tv_folder_operations[] = {
    {"file_stat", LOOKS, .arguments = PLAIN},
    {"file_walk", LOOKS, .arguments = WALK},
    {"file_watch", LOOKS, .arguments = WATCH},
    {"file_watch_start", LOOKS, .arguments = WATCH},
    {"file_watch_read", LOOKS, .arguments = WATCH_READ},
    {"file_make_folder", CHANGES, .arguments = PLAIN},
    {"file_move", CHANGES, .destructive = true, .arguments = MOVE, .restate = judge_all_below,
     .permit = permit_move},
    {"file_remove", CHANGES, .destructive = true, .arguments = REMOVE, .restate = judge_all_below},
    {0},
};
