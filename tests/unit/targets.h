/* Asks a reach about targets that are written as people would. */
#pragma once

#include "scratch.h"

#include "config/reach.h"

typedef struct {
    TvTarget target;
    char *method, *host, *path;
} Written;

static inline void written_clear(Written *written)
{
    g_free(written->method);
    g_free(written->host);
    g_free(written->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Written, written_clear)

/* "METHOD URL", or "HOST:PORT" for a connection. */
static inline Written written_new(const char *text)
{
    Written written = {0};
    TvTarget *target = &written.target;
    const char *space = strchr(text, ' ');
    const char *host = space ? strstr(text, "://") + 3 : text;
    g_autofree char *place = g_strndup(host, strcspn(host, "/"));
    target->host = written.host = tv_host_pattern_parse(place, &target->port, NULL);
    assert_non_null(target->host);
    if (!space)
        return written;
    const bool secure = g_str_has_prefix(space, " https");
    const uint16_t usual = secure ? 443 : 80;
    target->scheme = secure ? TV_SCHEME_HTTPS : TV_SCHEME_HTTP;
    target->port = target->port ? target->port : usual;
    target->method = written.method = g_strndup(text, (size_t)(space - text));
    target->path = written.path = tv_path_normalize(host + strlen(place));
    return written;
}

static inline TvVerdict ask(const TvReach *reach, const char *text)
{
    g_auto(Written) written = written_new(text);
    return tv_reach_decide(reach, &written.target);
}

static inline TvReach *reach_of(const char *list, const TvMirrors *mirrors)
{
    g_autoptr(json_t) rules = json_of(list);
    return tv_reach_new(rules, mirrors);
}

static inline void assert_twins(const TvReach *reach, const char *allowed, const char *refused)
{
    if (!ask(reach, allowed).scope)
        fail_msg("%s is refused", allowed);
    if (ask(reach, refused).scope)
        fail_msg("%s is allowed", refused);
}
