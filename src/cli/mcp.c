/* toolvm mcp */
#include "base/places.h"
#include "cli/call.h"
#include "cli/flags.h"
#include "doors/mcp/stdio.h"
#include "image/setup.h"

#define WARNINGS_MAX 16

/* Clients give up on a call that is silent for long, by default for a minute. */
#define HEARTBEAT_MS 2000

static void collect_warning(const char *message, void *warnings)
{
    tv_cli_say("%s", message);
    if (json_array_size(warnings) < WARNINGS_MAX)
        json_array_append_new(warnings, tv_cli_word(message));
}

/* A client would give up long before the image is made, so no call waits for it. */
static char *start_setup(void)
{
    g_autofree char *cache = tv_place_cache();
    return tv_setup_in_background(cache);
}

static json_t *call_daemon(const TvMcpCall *call, void *grant, GError **error)
{
    g_autoptr(json_t) warnings = json_array();
    const TvClientRequest request = {call->operation->name,
                                     call->arguments,
                                     grant,
                                     "mcp",
                                     TV_ROLE_AGENT,
                                     &call->progress,
                                     &(TvProgress){collect_warning, warnings},
                                     call->cancel_fd,
                                     .heartbeat_ms = HEARTBEAT_MS};
    g_autoptr(GError) failure = NULL;
    json_t *result = tv_client_call(&request, &failure);
    if (result && json_array_size(warnings) > 0)
        json_object_set(result, "warnings", warnings);
    if (g_error_matches(failure, TV_ERROR, TV_ERROR_NO_SETUP)) {
        g_autofree char *news = start_setup();
        tv_set_error(error, TV_ERROR_NO_SETUP, "%s", news);
    } else if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
    }
    return result;
}

static void start_setup_if_needed(void)
{
    g_autofree char *cache = tv_place_cache();
    g_autoptr(GError) error = NULL;
    G_GNUC_UNUSED g_autoptr(TvImage) image = tv_setup_image(cache, &error);
    if (!g_error_matches(error, TV_ERROR, TV_ERROR_NO_SETUP))
        return;
    g_autofree char *news = start_setup();
    tv_cli_say("%s", news);
}

int tv_cli_mcp(int argc, char **argv)
{
    g_auto(TvFlags) flags;
    tv_flags_init(&flags);
    const TvUsage usage = {
        "mcp [FLAGS]",
        "Serves the sandbox tools over MCP, on stdin and stdout. The flags apply\n"
        "to each sandbox, and a model cannot go beyond the limits that they set.",
        flags.options};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    g_autoptr(GError) error = NULL;
    g_autoptr(TvGrant) grant = tv_flags_grant(&flags, &error);
    if (!grant)
        return tv_cli_fail(error);
    if (isatty(STDIN_FILENO))
        tv_cli_say("this command is for an MCP client to start; Ctrl-D ends it");
    start_setup_if_needed();
    const TvMcpBackend backend = {tv_operations(), call_daemon, grant};
    return tv_mcp_serve_stdio(&backend, STDIN_FILENO, STDOUT_FILENO, &error) ? 0
                                                                             : tv_cli_fail(error);
}
