/* Points a new sandbox's apt at the host's Debian mirrors. */
#include "sandbox/apt_mirror.h"

#include "sandbox/access.h"
#include "sandbox/command.h"

#define SOURCES "/etc/apt/sources.list /etc/apt/sources.list.d/*"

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

bool tv_apt_mirror_use(TvSandbox *sandbox, const TvRequester *by, GError **error)
{
    g_autoptr(TvAccess) access = tv_sandbox_access(sandbox, NULL);
    g_autoptr(GString) script = g_string_new(NULL);
    add_replacement(script, "debian", access->mirrors->debian);
    add_replacement(script, "debian-security", access->mirrors->debian_security);
    if (script->len == 0)
        return true;

    static const char EDIT[] =
        "for f in " SOURCES "; do [ -f \"$f\" ] && sed -Ei \"$0\" \"$f\"; done";
    const TvCommand command = {(const char *const[]){"/bin/sh", "-c", EDIT, script->str, NULL},
                               .cwd = "/", .user = "root"};
    g_auto(TvErrand) errand = {0};
    if (!tv_errand_begin(&errand, sandbox, by, tv_command_request(sandbox, "exec", &command),
                         error))
        return false;
    /* An image with no shell has no apt either. */
    tv_errand_finish(&errand, NULL);
    return tv_sandbox_check_alive(sandbox, error);
}
