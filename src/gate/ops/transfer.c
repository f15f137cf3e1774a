/* Carries a file of any size into a sandbox or out of it, and scans it on the way. */
#include "gate/ops/file_party.h"
#include "gate/sieve.h"

static bool pass_out(const TvFileParty *party, TvSieve *sieve, bool at_end, GError **error)
{
    g_autoptr(GString) clean = tv_sieve_release(sieve, at_end, error);
    return clean &&
           (!clean->len || party->take_bytes(clean, party->data) || tv_fail_cancelled(error));
}

static json_t *download(const TvCall *call, GError **error)
{
    g_auto(TvErrand) errand = {0};
    if (!tv_file_begin(call, &errand, tv_file_request(call, "read"), error))
        return NULL;
    g_auto(TvSieve) sieve = tv_sieve_for_results(call);
    for (json_int_t size = 0;;) {
        TV_AUTO_MESSAGE data = NULL;
        const TvFlow flow = tv_file_receive(&errand, &data);
        if (data)
            g_string_append_len(sieve.held, data->bytes, data->head.size);
        if (!(data || tv_file_check(call, &errand, flow, error)) ||
            !pass_out(call->context, &sieve, !data, error))
            return NULL;
        if (!data)
            return json_pack("{sI}", "size", size);
        size += data->head.size;
    }
}

/* The guest keeps the old file unless it gets the end. */
static bool pass_in(const TvCall *call, const TvErrand *errand, json_int_t *size, GError **error)
{
    const TvFileParty *party = call->context;
    g_auto(TvSieve) sieve = tv_sieve_for_arguments(call);
    TvFlow flow = TV_FLOW_OK;
    for (bool at_end = false; !at_end && flow == TV_FLOW_OK;) {
        const size_t before = sieve.held->len;
        if (!party->give(sieve.held, party->data, error))
            return false;
        at_end = sieve.held->len == before;
        g_autoptr(GString) clean = tv_sieve_release(&sieve, at_end, error);
        if (!clean)
            return false;
        *size += (json_int_t)clean->len;
        flow = tv_sieve_send(clean, errand->stream, &errand->wait);
    }
    if (flow == TV_FLOW_OK)
        flow = tv_stream_put_all(errand->stream, &errand->wait, TV_LANE_BYTES, NULL, 0);
    if (flow == TV_FLOW_OK)
        flow = tv_stream_await(errand->stream, &errand->wait);
    return tv_file_check(call, errand, flow, error);
}

static json_t *upload(const TvCall *call, GError **error)
{
    TvMessage *request = tv_file_request(call, "write");
    tv_message_add_number(&request, "adopt", 1);
    const json_t *metadata = json_object_get(call->arguments, "metadata");
    for (size_t i = 0; i < json_array_size(metadata); i++)
        tv_message_add(&request, "metadata", json_string_value(json_array_get(metadata, i)));
    g_auto(TvErrand) errand = {0};
    json_int_t size = 0;
    if (!tv_file_begin(call, &errand, request, error) || !pass_in(call, &errand, &size, error))
        return NULL;
    const char *path = tv_message_text(tv_stream_result(errand.stream), "path");
    return json_pack("{so sI}", "path", tv_file_path(path), "size", size);
}

static void restate_upload(G_GNUC_UNUSED const TvCall *call, TvIntent *intent)
{
    tv_intent_leave_open(intent, "content");
}

static const TvField DOWNLOAD[] = {TV_FIELD_SANDBOX, TV_FIELD_FILE_PATH, TV_FIELD_FILE_USER, {0}};

static const TvField UPLOAD[] = {
    TV_FIELD_SANDBOX,
    TV_FIELD_FILE_PATH,
    TV_FIELD_FILE_USER,
    {"metadata", TV_TYPE_TEXT_LIST, "Each is KEY=VALUE. They replace all that the file had."},
    {0},
};

const TvOperation tv_transfer_operations[] = {
    {"file_download", .effect = TV_EFFECT_READ, .arguments = DOWNLOAD, .handle = download,
     .judged_as = "read_file", .no_tool = true},
    {"file_upload", .effect = TV_EFFECT_WRITE, .destructive = true, .arguments = UPLOAD,
     .handle = upload, .judged_as = "write_file", .restate = restate_upload, .no_tool = true},
    {0},
};
