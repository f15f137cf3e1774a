/* Installs packages in a sandbox, with its own package managers and under its own rules. */
#include "base/text.h"
#include "gate/ops/ops.h"
#include "sandbox/access.h"

#define PACKAGES_MAX 200
#define PACKAGE_BYTES_MAX 512
/* Longer than a command's, as a build from source takes its time. */
#define TIMEOUT_MS (INT64_C(10) * 60 * 1000)

typedef struct {
    const char *preset;
    const char *user;
    const char *script; /* the packages are its arguments */
} Manager;

static const char *const NAMES[] = {"pip", "npm", "apt", NULL};
static const Manager MANAGERS[] = {
    {"@pypi", NULL, "exec python3 -m pip install --no-input --progress-bar off -- \"$@\""},
    /* Without node_modules, npm would climb to any folder above that has a package.json. --prefix
     * stops that too, but moves the global npmrc, which holds the scopes' registries. */
    {"@npm", NULL,
     "mkdir -p node_modules && exec npm install --no-audit --no-fund --no-update-notifier -- "
     "\"$@\""},
    {"@apt", "root",
     "export DEBIAN_FRONTEND=noninteractive; apt-get -q update && "
     "exec apt-get -q install --yes --no-install-recommends -o Dpkg::Use-Pty=0 -- \"$@\""},
};

static bool check_packages(const json_t *packages, GError **error)
{
    if (json_array_size(packages) > PACKAGES_MAX)
        return tv_fail(error, TV_ERROR_INVALID, "install at most %d packages in one call",
                       PACKAGES_MAX);
    for (size_t i = 0; i < json_array_size(packages); i++) {
        const char *name = json_string_value(json_array_get(packages, i));
        if (*name && *name != '-' && strlen(name) <= PACKAGE_BYTES_MAX && !strpbrk(name, "\r\n"))
            continue;
        g_autofree char *quoted = tv_text_printable(name, 64);
        return tv_fail(error, TV_ERROR_INVALID,
                       "\"%s\" is no package; give one name in each entry, with a version if need "
                       "be, and use exec to pass options",
                       quoted);
    }
    return true;
}

/* Any rule may lead to a registry, so only a sandbox that has none is refused. */
static bool check_network(TvSandbox *sandbox, const Manager *manager, GError **error)
{
    g_autoptr(TvAccess) access = tv_sandbox_access(sandbox, NULL);
    if (!tv_reach_is_empty(access->reach))
        return true;
    if (json_array_size(access->grant->allow))
        return tv_fail(error, TV_ERROR_DENIED,
                       "this sandbox has given up its network; create one that keeps %s",
                       manager->preset);
    return tv_fail(error, TV_ERROR_DENIED,
                   "this sandbox has no network; the user can grant what installing needs with "
                   "--allow %s, or under sandbox.allow in toolvm's config",
                   manager->preset);
}

static json_t *install(const TvCall *call, GError **error)
{
    const json_t *packages = json_object_get(call->arguments, "packages");
    const Manager *manager = MANAGERS;
    while (g_strcmp0(NAMES[manager - MANAGERS], tv_json_text(call->arguments, "manager")) != 0)
        manager++;
    int64_t timeout_ms = 0;
    if (!check_packages(packages, error) || !tv_call_prepare(call, error) ||
        !check_network(call->sandbox, manager, error) ||
        !tv_call_timeout_or(call, call->sandbox, TIMEOUT_MS, &timeout_ms, error))
        return NULL;

    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "/bin/sh", "-c", manager->script, "install_packages", NULL);
    for (size_t i = 0; i < json_array_size(packages); i++)
        g_strv_builder_add(words, json_string_value(json_array_get(packages, i)));
    g_auto(GStrv) argv = g_strv_builder_end(words);
    const TvCommand command = {(const char *const *)argv, .user = manager->user,
                               .cwd = tv_json_text(call->arguments, "cwd")};
    return tv_exec_captured(call->sandbox, &call->by, &command, timeout_ms, error);
}

static void narrate(const json_t *result, GString *text)
{
    tv_narrate_exec(result, text);
    g_string_append(text, tv_json_integer(result, "exit_code", -1) == 0
                              ? " The packages are installed."
                              : " The installation failed.");
}

static const TvField ARGUMENTS[] = {
    TV_FIELD_SANDBOX,
    {"manager", TV_TYPE_TEXT, "The package manager.", .required = true, .choices = NAMES},
    {"packages", TV_TYPE_TEXT_LIST,
     "As the manager takes them, such as requests==2.32.3, left-pad@1 or jq.", .required = true,
     .min = 1},
    {"cwd", TV_TYPE_TEXT, "The folder to run in, which gets npm's node_modules."},
    {"timeout_s", TV_TYPE_NUMBER, "The default is 600, unless the user has set another.",
     .min = 0.001},
    {0},
};

const TvOperation tv_package_operations[] = {
    {"install_packages", "Install packages",
     "Installs packages in a sandbox, for its later commands and code. The user must have granted "
     "the registry: @pypi, @npm or @apt.",
     TV_ROLE_AGENT, TV_EFFECT_OUTWARD, .idempotent = true, .arguments = ARGUMENTS,
     .results = tv_exec_fields, .handle = install, .narrate = narrate},
    {0},
};
