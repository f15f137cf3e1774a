/* Requests to Claude Managed Agents, and the pauses between their tries. */
#include "doors/worker/service.h"

#include "base/json.h"
#include "base/text.h"

#define VERSION "2026-10-21"
#define BETA "managed-agents-2026-04-01"
#define ID_MAX 128
#define QUOTED_MAX 400
#define PATIENCE_MS INT64_C(30000)
#define PATIENCE_MS_MIN 5000
#define PATIENCE_DOUBLINGS_MAX 3
#define RETRY_AFTER_MS_MAX 120000

GQuark tv_service_error_quark(void)
{
    return g_quark_from_static_string("tv_service_error");
}

bool tv_backoff_rest(TvBackoff *backoff, const TvWait *wait)
{
    const int64_t most = MIN(backoff->first_ms << MIN(backoff->failures, 16), backoff->longest_ms);
    const int64_t drawn = g_random_int_range((gint32)most / 2, (gint32)most + 1);
    const int64_t end = tv_clock_ms() + MAX(drawn, backoff->asked_ms);
    backoff->failures++;
    backoff->asked_ms = 0;
    const bool fits = !wait->deadline_ms || end < wait->deadline_ms;
    const TvWait rest = {fits ? end : wait->deadline_ms, .cancel_fd = wait->cancel_fd};
    struct pollfd room[1];
    return tv_wait_poll(&rest, room, 0) == TV_FLOW_TIMED_OUT && fits;
}

static int64_t retry_after_ms(const TvHttpHead *head)
{
    const char *exact = tv_http_header(head, "retry-after-ms");
    const char *seconds = tv_http_header(head, "retry-after");
    double asked = seconds ? g_ascii_strtod(seconds, NULL) * 1000 : 0;
    if (exact)
        asked = g_ascii_strtod(exact, NULL);
    return asked > 0 ? (int64_t)MIN(asked, RETRY_AFTER_MS_MAX) : 0;
}

static void set_status_error(const TvService *service, const TvWebReply *reply, GError **error)
{
    g_autoptr(json_t) body = tv_json_parse(reply->body->str, reply->body->len, NULL);
    const char *message = tv_json_text(json_object_get(body, "error"), "message");
    g_autoptr(GString) words = g_string_new(message ? message : reply->body->str);
    g_string_replace(words, service->bearer, "[the credential]", 0);
    g_autofree char *quoted = tv_text_printable(g_strstrip(words->str), QUOTED_MAX);
    g_set_error(error, TV_SERVICE_ERROR, reply->status, "%s (HTTP %d)", quoted, reply->status);
}

TvWebReply *tv_service_ask(const TvService *service, const TvServiceQuestion *question,
                           GError **error)
{
    g_autofree char *url = g_strconcat(service->url, question->path, NULL);
    g_autofree char *authorization = g_strconcat("Bearer ", service->bearer, NULL);
    const char *beta = question->is_about_skill ? NULL : BETA;
    const char *const headers[] = {
        "anthropic-version", VERSION, "anthropic-beta", beta, "Anthropic-Worker-ID",
        question->worker,    NULL};
    const int64_t patience_ms = PATIENCE_MS
                                << MIN(question->backoff->failures, PATIENCE_DOUBLINGS_MAX);
    const int64_t left_ms =
        question->deadline_ms ? question->deadline_ms - tv_clock_ms() : patience_ms;
    const TvWebRequest request = {
        .url = url,
        .authorization = authorization,
        .type = question->body && *question->body ? "application/json" : NULL,
        .body = question->body,
        .network = service->network,
        .cancel_fd = question->cancel_fd,
        .accept = question->accept,
        .headers = headers,
        .patience_ms = CLAMP(left_ms, PATIENCE_MS_MIN, patience_ms),
        .bytes_max = TV_SERVICE_BYTES_MAX,
        .streams = question->streams,
    };
    g_autoptr(TvWebReply) reply = tv_web_ask(&request, error);
    if (!reply || reply->status / 100 == 2)
        return g_steal_pointer(&reply);
    question->backoff->asked_ms = retry_after_ms(tv_http_head(reply->reader));
    set_status_error(service, reply, error);
    return NULL;
}

json_t *tv_service_ask_json(const TvService *service, const TvServiceQuestion *question,
                            GError **error)
{
    g_autoptr(TvWebReply) reply = tv_service_ask(service, question, error);
    if (!reply)
        return NULL;
    const char *text = g_strstrip(reply->body->str);
    if (!*text || g_str_equal(text, "null"))
        return json_null();
    /* jansson's complaint quotes the text, which may hold a token. */
    g_autoptr(json_t) value = tv_json_parse(text, strlen(text), NULL);
    if (json_is_object(value))
        return g_steal_pointer(&value);
    tv_set_error(error, TV_ERROR_HOST, "the answer is no JSON object");
    return NULL;
}

json_t *tv_service_insist(const TvService *service, TvServiceQuestion question, int tries,
                          GError **error)
{
    TvBackoff backoff = {500, 8000};
    question.backoff = &backoff;
    for (;;) {
        g_autoptr(GError) failure = NULL;
        json_t *answer = tv_service_ask_json(service, &question, &failure);
        if (answer)
            return answer;
        if (tv_service_has_refused(failure) || --tries == 0 ||
            !tv_backoff_rest(&backoff, &(TvWait){.cancel_fd = question.cancel_fd})) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
    }
}

bool tv_service_has_refused(const GError *error)
{
    return error->domain == TV_SERVICE_ERROR && error->code / 100 == 4 && error->code != 408 &&
           error->code != 409 && error->code != 429;
}

bool tv_service_is_id(const char *text)
{
    return text && g_ascii_isalnum(*text) && strlen(text) <= ID_MAX &&
           !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-")];
}

char *tv_service_token_of(const char *secret)
{
    size_t size = 0;
    g_autofree uint8_t *bytes = secret ? tv_text_from_base64(secret, &size) : NULL;
    g_autoptr(json_t) payload = bytes ? tv_json_parse(bytes, size, NULL) : NULL;
    const char *token = tv_json_text(payload, "sessions_token");
    return token && *token ? g_strdup(token) : NULL;
}
