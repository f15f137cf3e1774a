/* Reads, writes and lists a sandbox's files. */
#include "sandbox/files.h"

#include "base/json.h"
#include "sandbox/errand.h"

#include <limits.h>

/* For the whole of one request, which a guest could otherwise drag out byte by byte. */
#define DEADLINE_MS 300000

/* Of a listing's names and targets, which JSON may swell 12-fold on their way to a client. */
#define LISTING_BYTES_MAX ((size_t)256 * 1024)

static TvMessage *request_for(const char *service, const char *path)
{
    TvMessage *request = tv_request_new(service);
    tv_message_add(&request, "path", path);
    return request;
}

static bool begin(TvErrand *errand, TvSandbox *sandbox, const TvRequester *by, TvMessage *request,
                  GError **error)
{
    if (!tv_errand_begin(errand, sandbox, by, request, error))
        return false;
    errand->wait.deadline_ms = tv_clock_ms() + DEADLINE_MS;
    return true;
}

/* True with *data set, or with it NULL once the request has ended well. */
static bool next(const TvErrand *errand, bool has_room, TvMessage **data, GError **error)
{
    const TvFlow flow = tv_stream_receive(errand->stream, &errand->wait, data);
    if (flow != TV_FLOW_OK)
        return tv_errand_check(errand, flow, error);
    return has_room || tv_fail(error, TV_ERROR_GUEST,
                               "the guest sent more than was asked for; use a new sandbox");
}

GString *tv_files_read(TvSandbox *sandbox, const TvRequester *by, const char *path, int64_t offset,
                       int64_t limit, int64_t *size, GError **error)
{
    TvMessage *request = request_for("read", path);
    tv_message_add_number(&request, "offset", offset);
    tv_message_add_number(&request, "limit", limit);
    g_auto(TvErrand) errand = {0};
    if (!begin(&errand, sandbox, by, request, error))
        return NULL;
    g_autoptr(GString) content = g_string_new(NULL);
    for (;;) {
        TV_AUTO_MESSAGE data = NULL;
        if (!next(&errand, (int64_t)content->len < limit, &data, error))
            return NULL;
        if (!data)
            break;
        g_string_append_len(content, data->bytes,
                            MIN(data->head.size, limit - (int64_t)content->len));
    }
    *size = MAX(tv_message_number(tv_stream_result(errand.stream), "size", 0), 0);
    return g_steal_pointer(&content);
}

bool tv_files_write(TvSandbox *sandbox, const TvRequester *by, const char *path,
                    const TvContent *content, bool *created, GError **error)
{
    TvMessage *request = request_for("write", path);
    tv_message_add(&request, "user", tv_sandbox_makeup(sandbox)->user);
    if (content->mode >= 0)
        tv_message_add_number(&request, "mode", content->mode);
    g_auto(TvErrand) errand = {0};
    if (!begin(&errand, sandbox, by, request, error))
        return false;
    const TvFlow flow = tv_stream_put_all(errand.stream, &errand.wait, TV_LANE_BYTES,
                                          content->bytes, content->size);
    if (!(flow == TV_FLOW_OK ? tv_errand_finish(&errand, error)
                             : tv_errand_check(&errand, flow, error)))
        return false;
    *created = tv_message_number(tv_stream_result(errand.stream), "created", 0) != 0;
    return true;
}

static json_t *text_of(const TvMessage *entry, const char *key, const char *otherwise)
{
    const char *text = tv_message_text(entry, key) ? tv_message_text(entry, key) : otherwise;
    return text ? tv_json_decode(text, strnlen(text, PATH_MAX)) : NULL;
}

static json_t *describe(const TvMessage *entry)
{
    return json_pack("{so so sI so so*}", "name", text_of(entry, "name", ""), "type",
                     text_of(entry, "type", "other"), "size",
                     (json_int_t)tv_message_number(entry, "size", 0), "mode",
                     json_sprintf("%04o", (unsigned)tv_message_number(entry, "mode", 0) & 07777),
                     "target", text_of(entry, "target", NULL));
}

json_t *tv_files_list(TvSandbox *sandbox, const TvRequester *by, const char *path, int64_t depth,
                      GError **error)
{
    TvMessage *request = request_for("list", path);
    tv_message_add_number(&request, "depth", depth);
    tv_message_add_number(&request, "limit", TV_LISTING_MAX);
    g_auto(TvErrand) errand = {0};
    if (!begin(&errand, sandbox, by, request, error))
        return NULL;
    g_autoptr(json_t) entries = json_array();
    for (size_t bytes = 0;;) {
        TV_AUTO_MESSAGE entry = NULL;
        if (!next(&errand, json_array_size(entries) < TV_LISTING_MAX, &entry, error))
            return NULL;
        if (!entry || (bytes += entry->head.size) > LISTING_BYTES_MAX)
            return json_pack("{sO sb}", "entries", entries, "truncated",
                             entry || tv_message_number(tv_stream_result(errand.stream), "cut", 0));
        json_array_append_new(entries, describe(entry));
    }
}
