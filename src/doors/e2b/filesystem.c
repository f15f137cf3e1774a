/* The service filesystem.Filesystem: entries, listings and watches. */
#include "doors/e2b/connect.h"
#include "doors/e2b/files.h"

#include <inttypes.h>
#include <sys/stat.h>

#define BATCH_BYTES 65536

/* As Go writes a mode, which is what the SDKs show. */
static json_t *permissions_of(const char *type, int64_t mode)
{
    static const char LETTERS[] = "rwxrwxrwx";
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_append_printf(text, "%s%s%s%s%s", g_str_equal(type, "directory") ? "d" : "",
                           g_str_equal(type, "symlink") ? "L" : "", mode & S_ISUID ? "u" : "",
                           mode & S_ISGID ? "g" : "", mode & S_ISVTX ? "t" : "");
    if (!text->len)
        g_string_append_c(text, '-');
    for (size_t i = 0; LETTERS[i]; i++)
        g_string_append_c(text, mode & (S_IRUSR >> i) ? LETTERS[i] : '-');
    return json_string(text->str);
}

/* The SDKs fail on a name that they do not know. */
static json_t *enum_of(const char *prefix, const char *word, const char *const *known)
{
    g_autofree char *name =
        g_ascii_strup(word && g_strv_contains(known, word) ? word : "unspecified", -1);
    return json_sprintf("%s_TYPE_%s", prefix, name);
}

/* NULL for an event that has none. */
static json_t *entry_of(const json_t *entry)
{
    static const char *const TYPES[] = {"file", "directory", "symlink", NULL};
    const char *path = tv_json_text(entry, "path");
    if (!path)
        return NULL;
    const char *type = tv_json_text(entry, "type");
    const int64_t mode = tv_json_integer(entry, "mode", 0);
    g_autofree char *name = g_path_get_basename(path);
    return json_pack("{ss so ss so sI so ss* ss* ss ss* sO}", "name", name, "type",
                     enum_of("FILE", type, TYPES), "path", path, "size",
                     json_sprintf("%" PRId64, tv_json_integer(entry, "size", 0)), "mode",
                     (json_int_t)(mode & 0777), "permissions", permissions_of(type, mode), "owner",
                     tv_json_text(entry, "owner"), "group", tv_json_text(entry, "group"),
                     "modifiedTime", tv_json_text(entry, "modified_at"), "symlinkTarget",
                     tv_json_text(entry, "target"), "metadata", json_object_get(entry, "metadata"));
}

static json_t *event_of(const json_t *entry)
{
    static const char *const TYPES[] = {"create", "write", "remove", "rename", "chmod", NULL};
    return json_pack("{ss* so so*}", "name", tv_json_text(entry, "at"), "type",
                     enum_of("EVENT", tv_json_text(entry, "event"), TYPES), "entry",
                     entry_of(entry));
}

/* Protobuf leaves an empty text out. NULL for a NUL, at which a path would be cut to another. */
static const char *text_in(const json_t *message, const char *key)
{
    const json_t *value = json_object_get(message, key);
    return value ? tv_json_plain(value) : "";
}

static void fail(const TvE2bRequest *request, const TvFileParty *party, const GError *error)
{
    static const struct {
        int status;
        const char *code;
    } CODES[] = {{400, "invalid_argument"},
                 {403, "permission_denied"},
                 {404, "not_found"},
                 {409, "already_exists"},
                 {507, "resource_exhausted"}};
    const int status = tv_e2b_files_status(party, error);
    for (size_t i = 0; i < G_N_ELEMENTS(CODES); i++)
        if (CODES[i].status == status) {
            tv_connect_refuse(request->web, CODES[i].code, error->message);
            return;
        }
    /* To the SDKs, not_found would say that the file is missing. */
    g_autoptr(GError) plain = g_error_copy(error);
    if (plain->code == TV_ERROR_NOT_FOUND)
        plain->code = TV_ERROR_ENDED;
    tv_connect_fail(request->web, plain);
}

static bool keep_entry(const json_t *entry, void *reply)
{
    json_object_set_new(reply, "entry", entry_of(entry));
    return true;
}

/* For a call whose reply is one entry, or nothing. */
static void ask_for_entry(const TvE2bRequest *request, const char *operation, json_t *arguments)
{
    g_autoptr(json_t) reply = json_object();
    TvFileParty party = {.take_entry = keep_entry, .data = reply};
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) result = tv_e2b_ask_files(request, operation, arguments, &party, &error);
    if (result)
        tv_connect_answer(request->web, reply);
    else
        fail(request, &party, error);
}

static void ask_about_path(const TvE2bRequest *request, const char *operation)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    if (message)
        ask_for_entry(request, operation, json_pack("{ss}", "path", text_in(message, "path")));
}

static void stat_path(TvE2bRequest *request)
{
    ask_about_path(request, "file_stat");
}

static void make_folder(TvE2bRequest *request)
{
    ask_about_path(request, "file_make_folder");
}

static void remove_path(TvE2bRequest *request)
{
    ask_about_path(request, "file_remove");
}

static void move(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    if (message)
        ask_for_entry(request, "file_move",
                      json_pack("{ss ss}", "path",
                                tv_json_plain(json_object_get(message, "source")), "to",
                                tv_json_plain(json_object_get(message, "destination"))));
}

/* A reply that is one list, of any length. It is sent as it grows. */
typedef struct {
    TvWebExchange *web;
    json_t *(*translate)(const json_t *entry);
    GString *text;
    bool has_items;
} List;

static bool flush(const List *list)
{
    const bool sent =
        (tv_web_status(list->web) || tv_web_begin_stream(list->web, 200, "application/json")) &&
        tv_web_write(list->web, list->text->str, list->text->len);
    g_string_truncate(list->text, 0);
    return sent;
}

static bool add_item(const json_t *entry, void *data)
{
    List *list = data;
    g_autoptr(json_t) item = list->translate(entry);
    if (!item)
        return true;
    g_autofree char *text = tv_json_dump(item);
    g_string_append(g_string_append(list->text, list->has_items ? "," : ""), text);
    list->has_items = true;
    return list->text->len < BATCH_BYTES || flush(list);
}

static void ask_for_list(const TvE2bRequest *request, const char *operation, json_t *arguments,
                         const char *member, json_t *(*translate)(const json_t *entry))
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "{\"%s\":[", member);
    List list = {request->web, translate, text};
    TvFileParty party = {.take_entry = add_item, .data = &list};
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) result = tv_e2b_ask_files(request, operation, arguments, &party, &error);
    g_string_append(text, "]}");
    if (result)
        flush(&list);
    else if (tv_web_status(request->web))
        tv_web_break_off(request->web);
    else
        fail(request, &party, error);
}

static void list_folder(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    if (message)
        ask_for_list(request, "file_walk",
                     json_pack("{ss sI}", "path", text_in(message, "path"), "depth",
                               (json_int_t)MAX(tv_json_integer(message, "depth", 1), 1)),
                     "entries", entry_of);
}

static json_t *watch_arguments(const json_t *message)
{
    return json_pack("{ss sb sb sb}", "path", text_in(message, "path"), "recursive",
                     tv_json_flag(message, "recursive"), "entries",
                     tv_json_flag(message, "includeEntry"), "mounts",
                     tv_json_flag(message, "allowNetworkMounts"));
}

typedef struct {
    TvWebExchange *web;
    TvWait wait; /* until the client's own limit, or the drain */
    int64_t sent_at;
} Watch;

static bool send_event(Watch *watch, const char *kind, json_t *content)
{
    g_autoptr(json_t) message = json_pack("{so}", kind, content);
    watch->sent_at = tv_clock_ms();
    return tv_connect_send(watch->web, message);
}

static bool tell(const json_t *entry, void *watch)
{
    return json_object_size(entry) ? send_event(watch, "filesystem", event_of(entry))
                                   : send_event(watch, "start", json_object());
}

static bool goes_on(void *data)
{
    Watch *watch = data;
    return tv_wait_check(&watch->wait) == TV_FLOW_OK &&
           (!watch->sent_at ||
            tv_clock_ms() - watch->sent_at < tv_connect_keepalive_ms(watch->web) ||
            send_event(watch, "keepalive", json_object()));
}

static void watch_folder(TvE2bRequest *request)
{
    TvWebExchange *web = request->web;
    g_autoptr(json_t) message = tv_connect_read(web);
    if (!message)
        return;
    const int64_t timeout_ms = tv_connect_timeout_ms(web);
    Watch watch = {
        web, {timeout_ms ? tv_clock_ms() + timeout_ms : 0, .cancel_fd = tv_web_drain_fd(web)}};
    TvFileParty party = {.take_entry = tell, .goes_on = goes_on, .data = &watch};
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) result =
        tv_e2b_ask_files(request, "file_watch", watch_arguments(message), &party, &error);
    if (!result)
        fail(request, &party, error);
    else if (tv_wait_check(&watch.wait) == TV_FLOW_TIMED_OUT)
        tv_connect_refuse(web, "deadline_exceeded", "the watch has reached its timeout");
    else
        tv_connect_refuse(web, "aborted", "toolvm is stopping; watch again once it is back");
}

static bool ignore(G_GNUC_UNUSED const json_t *entry, G_GNUC_UNUSED void *data)
{
    return true;
}

/* Its id is "NUMBER:PATH", so that the policy can judge each read by the path. */
static void create_watcher(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    if (!message)
        return;
    TvFileParty party = {.take_entry = ignore};
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) result =
        tv_e2b_ask_files(request, "file_watch_start", watch_arguments(message), &party, &error);
    if (result)
        tv_e2b_answer(request, 200,
                      json_pack("{so}", "watcherId",
                                json_sprintf("%" PRId64 ":%s", tv_json_integer(result, "watch", 0),
                                             text_in(message, "path"))));
    else
        fail(request, &party, error);
}

static json_t *watcher_arguments(const json_t *message, bool stop)
{
    const char *id = tv_json_text(message, "watcherId");
    const char *colon = id ? strchr(id, ':') : NULL;
    return json_pack("{sI ss sb}", "watch", (json_int_t)(colon ? g_ascii_strtoll(id, NULL, 10) : 0),
                     "path", colon ? colon + 1 : "", "stop", stop);
}

static void read_watcher(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    if (message)
        ask_for_list(request, "file_watch_read", watcher_arguments(message, false), "events",
                     event_of);
}

static void remove_watcher(TvE2bRequest *request)
{
    g_autoptr(json_t) message = tv_connect_read(request->web);
    if (message)
        ask_for_entry(request, "file_watch_read", watcher_arguments(message, true));
}

#define METHOD(name) "POST", "/filesystem.Filesystem/" name, tv_e2b_admit_access_token

const TvE2bRoute tv_e2b_filesystem_routes[] = {
    {METHOD("Stat"), stat_path},
    {METHOD("MakeDir"), make_folder},
    {METHOD("Move"), move},
    {METHOD("Remove"), remove_path},
    {METHOD("ListDir"), list_folder},
    {METHOD("WatchDir"), watch_folder},
    {METHOD("CreateWatcher"), create_watcher},
    {METHOD("GetWatcherEvents"), read_watcher},
    {METHOD("RemoveWatcher"), remove_watcher},
    {0},
};
