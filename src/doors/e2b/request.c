/* A request's calls through the gate, and its answer. */
#include "doors/e2b/request.h"

#include "doors/e2b/connect.h"

#define BASIC "Basic "

void tv_e2b_request_clear(TvE2bRequest *request)
{
    for (size_t i = 0; i < G_N_ELEMENTS(request->parts); i++)
        g_free(request->parts[i]);
    g_clear_pointer(&request->pass, tv_pass_free);
    json_decref(request->lease);
}

TvCall tv_e2b_call(const TvE2bRequest *request, const char *operation, const json_t *arguments)
{
    TvCall call = tv_auth_call(request->visit->blank, request->pass->who, "e2b", false);
    /* Or an operator's script that kills all it lists would end everyone's sandboxes. */
    tv_call_hold(&call, 0);
    call.operation = tv_operation_find(operation);
    call.arguments = arguments;
    call.is_counted = true;
    call.by.cancel_fd = tv_web_cancel_fd(request->web);
    return call;
}

json_t *tv_e2b_ask_with(const TvE2bRequest *request, const char *operation, json_t *arguments,
                        void *context, GError **error)
{
    g_autoptr(json_t) owned = arguments;
    if (!owned) {
        tv_set_error(error, TV_ERROR_INVALID,
                     "the request lacks a value, or one holds a NUL or is not UTF-8");
        return NULL;
    }
    if (*request->sandbox.text)
        json_object_set_new(owned, "sandbox", json_string(request->sandbox.text));
    TvCall call = tv_e2b_call(request, operation, owned);
    call.context = context;
    return call.submit(&call, error);
}

json_t *tv_e2b_ask(const TvE2bRequest *request, const char *operation, json_t *arguments,
                   GError **error)
{
    return tv_e2b_ask_with(request, operation, arguments, NULL, error);
}

bool tv_e2b_is_cut_off(const GError *error)
{
    return g_error_matches(error, TV_ERROR, TV_ERROR_ENDED) ||
           g_error_matches(error, TV_ERROR, TV_ERROR_CONFLICT);
}

json_t *tv_e2b_ask_or_fail(const TvE2bRequest *request, const char *operation, json_t *arguments)
{
    g_autoptr(GError) error = NULL;
    json_t *result = tv_e2b_ask(request, operation, arguments, &error);
    if (!result)
        tv_e2b_fail(request, error);
    return result;
}

json_t *tv_e2b_ask_about(const TvE2bRequest *request, const char *operation)
{
    return tv_e2b_ask_or_fail(request, operation, json_pack("{ss}", "sandbox", request->parts[0]));
}

json_t *tv_e2b_read_json(const TvE2bRequest *request)
{
    const GString *body = tv_web_read_body(request->web, TV_E2B_BODY_BYTES_MAX);
    if (!body)
        return NULL;
    g_autoptr(GError) error = NULL;
    json_t *value = body->len ? tv_connect_parse(body->str, body->len, &error) : json_object();
    if (error)
        tv_e2b_fail(request, error);
    return value;
}

char *tv_e2b_user(const TvE2bRequest *request)
{
    const char *named = tv_web_parameter(request->web, "username");
    if (named && *named)
        return g_strdup(named);
    const char *header = tv_http_header(tv_web_head(request->web), "Authorization");
    if (!header || !g_str_has_prefix(header, BASIC))
        return NULL;
    size_t size = 0;
    g_autofree char *pair = (char *)g_base64_decode(header + strlen(BASIC), &size);
    const char *colon = size ? memchr(pair, ':', size) : NULL;
    return colon && colon > pair ? g_strndup(pair, (size_t)(colon - pair)) : NULL;
}

void tv_e2b_answer(const TvE2bRequest *request, int status, json_t *value)
{
    g_autoptr(json_t) owned = value;
    if (owned)
        tv_web_answer_json(request->web, status, owned);
    else
        tv_web_answer(request->web, status, NULL, NULL, 0);
}

void tv_e2b_refuse(const TvE2bRequest *request, int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    const bool is_connect = tv_http_header(tv_web_head(request->web), "Connect-Protocol-Version");
    tv_e2b_answer(
        request, status,
        json_pack("{so so}", "code",
                  is_connect ? json_string(tv_connect_code_of(status)) : json_integer(status),
                  "message", tv_json_decode(message, strlen(message))));
}

void tv_e2b_fail(const TvE2bRequest *request, const GError *error)
{
    if (error->code != TV_ERROR_ENDED)
        tv_e2b_refuse(request, tv_web_status_of(error), "%s", error->message);
    else if (request->lease) /* The SDKs look for these words. */
        tv_e2b_refuse(request, 502, "The sandbox was not found: %s", error->message);
    else
        tv_e2b_refuse(request, 404, "%s", error->message);
}

void tv_e2b_refuse_unsupported(const TvE2bRequest *request, const char *what)
{
    tv_e2b_refuse(request, 501, "not supported by toolvm: %s; see its docs/e2b.md", what);
}
