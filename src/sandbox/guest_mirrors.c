/* Writes into a new sandbox the mirrors that no variable can carry. */
#include "sandbox/guest_mirrors.h"

#include "sandbox/access.h"
#include "sandbox/command.h"

/* $1 is for sed, and $2 holds npm's lines. Debian's npm reads the first file, and Node's own the
 * second. */
static const char SCRIPT[] = "for f in /etc/apt/sources.list /etc/apt/sources.list.d/*; do\n"
                             "    [ -n \"$1\" ] && [ -f \"$f\" ] && sed -Ei \"$1\" \"$f\"\n"
                             "done\n"
                             "for f in /etc/npmrc /usr/local/etc/npmrc; do\n"
                             "    [ -n \"$2\" ] && printf '%s\\n' \"$2\" >>\"$f\"\n"
                             "done";

static void add_replacement(GString *script, const char *archive, const char *mirror)
{
    if (!mirror)
        return;
    /* A clean URL has no "|" or backslash, which leaves "&" as sed's only special character. */
    g_autoptr(GString) literal = g_string_new(mirror);
    g_string_replace(literal, "&", "\\&", 0);
    g_string_append_printf(script,
                           "s|https?://deb\\.debian\\.org/%s/?([[:space:]]+)|%s\\1|;"
                           "s|https?://deb\\.debian\\.org/%s/?$|%s|;",
                           archive, literal->str, archive, literal->str);
}

bool tv_guest_mirrors_write(TvSandbox *sandbox, const TvRequester *by, GError **error)
{
    g_autoptr(TvAccess) access = tv_sandbox_access(sandbox, NULL);
    g_autoptr(GString) edits = g_string_new(NULL);
    add_replacement(edits, "debian", access->mirrors->debian);
    add_replacement(edits, "debian-security", access->mirrors->debian_security);
    g_autoptr(GString) scopes = g_string_new(NULL);
    const char *scope = NULL;
    const json_t *url = NULL;
    json_object_foreach (access->mirrors->npm_scopes, scope, url)
        g_string_append_printf(scopes, "\n%s:registry=\"%s\"", scope, json_string_value(url));
    if (edits->len == 0 && scopes->len == 0)
        return true;

    const char *const argv[] = {"/bin/sh", "-c", SCRIPT, "sh", edits->str, scopes->str, NULL};
    TvMessage *request =
        tv_command_request(sandbox, "exec", &(TvCommand){argv, .cwd = "/", .user = "root"});
    g_auto(TvErrand) errand = {0};
    if (!tv_errand_begin(&errand, sandbox, by, request, error))
        return false;
    /* An image with no shell has neither apt nor npm. */
    tv_errand_finish(&errand, NULL);
    return tv_sandbox_check_alive(sandbox, error);
}
