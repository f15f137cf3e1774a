/* Leads each request of an E2B SDK to its route. */
#include "doors/e2b/door.h"

#include "base/text.h"
#include "doors/e2b/nodes.h"
#include "doors/e2b/ports.h"
#include "doors/e2b/routes.h"
#include "doors/e2b/templates.h"

#define QUOTED_MAX 100

static const TvE2bRoute *const GROUPS[] = {
    tv_e2b_create_routes,   tv_e2b_info_routes,  tv_e2b_lifecycle_routes, tv_e2b_network_routes,
    tv_e2b_process_routes,  tv_e2b_code_routes,  tv_e2b_file_routes,      tv_e2b_filesystem_routes,
    tv_e2b_template_routes, tv_e2b_build_routes,
};

/* With `parts`, it also decodes what the wildcards stand for. */
static bool fits(const char *pattern, const char *path, char **parts)
{
    for (; *pattern; pattern++) {
        const size_t length = *pattern == '*' ? strcspn(path, "/") : *pattern == *path;
        if (length == 0)
            return false;
        if (*pattern == '*' && parts) {
            *parts = g_uri_unescape_segment(path, path + length, NULL);
            if (!*parts || !g_utf8_validate(*parts++, -1, NULL))
                return false;
        }
        path += length;
    }
    return !*path;
}

static const TvE2bRoute *find_route(const char *method, const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(GROUPS); i++)
        for (const TvE2bRoute *route = GROUPS[i]; route->path; route++)
            if (g_str_equal(route->method, method) && fits(route->path, path, NULL))
                return route;
    return NULL;
}

/* Host and Origin go unchecked on a sandbox's host, so only its own tokens count there. */
static bool is_for_guest(const TvVisit *visit, const TvE2bRoute *route)
{
    return tv_e2b_is_port_host(visit->web, visit->config) &&
           !(tv_e2b_is_service_host(visit->web, visit->config) && route && route->admit &&
             route->admit != tv_e2b_admit_api_key);
}

/* The control plane's routes need none, since each of their calls finds its own way. */
static TvShard shard_of(const TvVisit *visit, const TvE2bRoute *route)
{
    const char *named = tv_http_header(tv_web_head(visit->web), "E2b-Sandbox-Id");
    if (route && g_str_equal(route->path, TV_E2B_UPLOAD_PATH) && !is_for_guest(visit, route))
        return tv_handle_shard(tv_web_parameter(visit->web, "ticket"));
    return named && !is_for_guest(visit, route) ? tv_handle_shard(named)
                                                : tv_e2b_port_shard(visit->web, visit->config);
}

/* Or a list would lose its filter, and a path its end. */
static bool has_sound_query(const TvWebExchange *web)
{
    const char *query = strchr(tv_web_head(web)->target->str, '?');
    g_autoptr(GHashTable) parameters =
        query ? g_uri_parse_params(query + 1, -1, "&", G_URI_PARAMS_WWW_FORM, NULL) : NULL;
    return !query || (parameters && !strstr(query, "%00"));
}

static void serve(const TvVisit *visit, G_GNUC_UNUSED void *state)
{
    g_auto(TvE2bRequest) request = {visit, visit->web};
    const char *method = tv_web_head(visit->web)->method;
    const char *path = tv_web_path(visit->web);
    const TvE2bRoute *route = find_route(method, path);
    if (tv_e2b_goes_elsewhere(&request, shard_of(visit, route)))
        return;
    if (is_for_guest(visit, route)) {
        tv_e2b_serve_port(&request);
    } else if (!route) {
        g_autofree char *quoted = tv_text_printable(path, QUOTED_MAX);
        g_autofree char *what = g_strconcat(method, " ", quoted, NULL);
        tv_e2b_refuse_unsupported(&request, what);
    } else if (!fits(route->path, path, request.parts)) {
        tv_e2b_refuse(&request, 400, "the path is not UTF-8 in percent-encoding");
    } else if (!has_sound_query(visit->web)) {
        tv_e2b_refuse(&request, 400,
                      "the query must be NAME=VALUE&..., percent-encoded, with no NUL");
    } else if ((!route->admit || route->admit(&request)) && !tv_e2b_goes_to_templates(&request)) {
        route->serve(&request);
    }
}

static void refuse(const TvVisit *visit, int status, const char *reason)
{
    tv_e2b_refuse(&(TvE2bRequest){visit, visit->web}, status, "%s", reason);
}

static bool claims(const TvWebExchange *web)
{
    const TvHttpHead *head = tv_web_head(web);
    return tv_http_header(head, "X-API-KEY") || tv_http_header(head, "E2b-Sandbox-Id");
}

const TvWebDoor tv_e2b_door = {
    "e2b",
    (const char *const[]){"/sandboxes*", "/snapshots", "/templates*", "/v2/*", "/v3/*", "/files",
                          "/volumecontent/*", NULL},
    serve,
    .claims = claims,
    .owns_host = tv_e2b_is_port_host,
    .refuse = refuse,
};
