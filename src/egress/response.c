/* Passes a server's response to the guest, with the secrets taken out. */
#include "egress/response.h"

TvResponse *tv_response_new(const TvHttpHead *request, TvSwap *swap)
{
    TvResponse *response = g_new(TvResponse, 1);
    *response = (TvResponse){request,
                             swap,
                             tv_http_response_reader(request->method),
                             .raw = g_string_new(NULL),
                             .decoded = g_string_new(NULL),
                             .searched = g_string_new(NULL)};
    return response;
}

void tv_response_free(TvResponse *response)
{
    tv_http_reader_free(response->reader);
    g_clear_pointer(&response->decoder, tv_http_decoder_free);
    g_string_free(response->raw, true);
    g_string_free(response->decoded, true);
    g_string_free(response->searched, true);
    g_free(response);
}

static bool choose_decoder(TvResponse *response, const TvHttpHead *head, TvSession *session)
{
    g_auto(GStrv) codings = tv_http_list(head, "Content-Encoding");
    for (char **coding = codings; *coding; coding++) {
        if (g_ascii_strcasecmp(*coding, "identity") == 0)
            continue;
        if (response->decoder || head->status == 206 ||
            !(response->decoder = tv_http_decoder_new(*coding)))
            return tv_session_fail(session, "the response's Content-Encoding keeps it from being "
                                            "searched for secrets; only one whole layer of gzip, "
                                            "deflate, br or zstd can be");
    }
    return true;
}

static bool begin_final(TvResponse *response, const TvHttpHead *head, TvSession *session)
{
    if (head->status == 101 && !(tv_request_is_websocket(response->request) &&
                                 tv_http_list_has(head, "Upgrade", "websocket")))
        return tv_session_fail(session, "the server switched to a protocol that was not asked for");
    const bool empty =
        head->framing == TV_HTTP_NO_BODY || (head->framing == TV_HTTP_SIZED && !head->length);
    const bool searched = response->swap->count && !empty;
    if (searched && !choose_decoder(response, head, session))
        return false;
    response->form = (TvResponseForm){
        searched || head->framing == TV_HTTP_UNTIL_CLOSE ? TV_HTTP_CHUNKED : head->framing,
        .decoded = response->decoder != NULL,
        .last = !head->keep_alive || tv_request_is_last(response->request)};
    response->status = head->status;
    tv_response_write(head, response->form, response->swap, session->guest->out);
    return true;
}

static bool pass_head(TvResponse *response, TvSession *session)
{
    g_autoptr(GError) error = NULL;
    if (!session->server->in->len)
        return false;
    if (!tv_http_read_head(response->reader, session->server->in, &error))
        return tv_session_fail(session, "the server's response is not valid HTTP: %s",
                               error->message);
    const TvHttpHead *head = tv_http_head(response->reader);
    if (head && (head->status >= 200 || head->status == 101))
        return begin_final(response, head, session);
    if (head) {
        tv_response_write(head, (TvResponseForm){0}, response->swap, session->guest->out);
        tv_http_reader_free(response->reader);
        response->reader = tv_http_response_reader(response->request->method);
    }
    return true;
}

static void deliver(TvResponse *response, GString *content, bool last, GString *out)
{
    if (response->swap->count) {
        tv_replace(response->swap->inward, content, response->searched, last);
        content = response->searched;
    }
    response->bytes += (int64_t)content->len;
    tv_http_write_body(out, response->form.framing, content);
}

/* True if the decoder had anything to do. */
static bool decode_piece(TvResponse *response, TvSession *session)
{
    const size_t raw = response->raw->len;
    const size_t decoded = response->decoded->len;
    if (!tv_http_decode(response->decoder, response->raw, response->decoded))
        return tv_session_fail(session, "the response's compressed body is damaged");
    if (response->raw->len == raw && response->decoded->len == decoded)
        return false;
    deliver(response, response->decoded, false, session->guest->out);
    return true;
}

static bool finish(TvResponse *response, TvSession *session)
{
    if (response->decoder && !tv_http_decoder_is_whole(response->decoder))
        return tv_session_fail(session, "the response's compressed body ends early");
    deliver(response, response->decoder ? response->decoded : response->raw, true,
            session->guest->out);
    tv_http_write_body_end(session->guest->out, response->form.framing);
    response->complete = true;
    return true;
}

static bool pass_body(TvResponse *response, TvSession *session)
{
    TvHttpSocket *server = session->server;
    if (response->decoder && decode_piece(response, session))
        return true;
    if (session->problem)
        return false;
    if (server->ended && !server->reset && !server->in->len)
        tv_http_read_close(response->reader);
    if (tv_http_is_complete(response->reader))
        return finish(response, session);
    if (!server->in->len)
        return server->ended &&
               tv_session_fail(session, "the server closed the connection within its response");

    g_autoptr(GError) error = NULL;
    if (!tv_http_read_body(response->reader, server->in, response->raw, &error))
        return tv_session_fail(session, "the server's response is not valid HTTP: %s",
                               error->message);
    if (!response->decoder)
        deliver(response, response->raw, false, session->guest->out);
    return true;
}

bool tv_response_pass(TvResponse *response, TvSession *session)
{
    if (response->complete || !tv_http_socket_has_room(session->guest))
        return false;
    return response->status ? pass_body(response, session) : pass_head(response, session);
}
