/* toolvm cp */
#include "cli/call.h"
#include "wire/tree.h"

typedef struct {
    char *sandbox; /* NULL for the host */
    const char *path;
} Side;

static void side_clear(Side *side)
{
    g_free(side->sandbox);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Side, side_clear)

/* As with docker, a host path with a colon in it needs a slash before that. */
static Side side_of(const char *word)
{
    const size_t length = strcspn(word, ":/");
    return word[length] == ':' && length > 0 ? (Side){g_strndup(word, length), word + length + 1}
                                             : (Side){NULL, word};
}

static void warn(const char *path, const char *what, G_GNUC_UNUSED void *data)
{
    tv_cli_say("%s: %s", path, what);
}

static bool check_sides(const Side *from, const Side *to, GError **error)
{
    if (!from->sandbox == !to->sandbox)
        return tv_fail(error, TV_ERROR_INVALID,
                       "one side, and only one, must be SANDBOX:PATH; write ./a:b for a host path "
                       "with a colon");
    const Side *host = from->sandbox ? to : from;
    if (!*host->path)
        return tv_fail(error, TV_ERROR_INVALID, "the host's path is empty; . is this folder");
    if (g_str_equal(host->path, "-"))
        return tv_fail(error, TV_ERROR_INVALID,
                       "cp takes no tar stream; pipe one through `toolvm exec SANDBOX -- tar`, or "
                       "write ./- for a file of that name");
    if (!g_utf8_validate(from->sandbox ? from->path : to->path, -1, NULL))
        return tv_fail(error, TV_ERROR_INVALID, "the sandbox's path is not UTF-8; copy its folder");
    return host == to || access(host->path, R_OK) == 0 ||
           tv_fail_errno(error, "cannot read %s", host->path);
}

static json_t *copy(const Side *from, const Side *to, GError **error)
{
    const bool inward = to->sandbox != NULL;
    const Side *guest = inward ? to : from;
    char name[NAME_MAX + 1];
    tv_tree_name(from->path, name);
    g_autofree char *host = g_canonicalize_filename((inward ? from : to)->path, NULL);
    json_t *arguments = json_pack("{so so so so*}", "sandbox", tv_cli_word(guest->sandbox), "path",
                                  tv_cli_word(guest->path), "host", tv_cli_word(host), "name",
                                  inward ? tv_cli_word(name) : NULL);
    g_autoptr(TvClient) client =
        tv_cli_start(inward ? "copy_in" : "copy_out", arguments, NULL, error);
    if (!client)
        return NULL;

    TvTreeCopy tree = {tv_client_stream(client), TV_WAIT_FOREVER, warn};
    const TvTreeTarget target = {to->path, name, .uid = (uid_t)-1, .gid = (gid_t)-1};
    const bool copied = inward ? tv_tree_send(&tree, from->path) : tv_tree_receive(&tree, &target);
    /* When the stream was at fault, the call's own end says why. */
    if (copied || tree.fault.flow != TV_FLOW_OK)
        return tv_client_finish(client, error);
    tv_set_error(error, TV_ERROR_HOST, "%s", tree.fault.text);
    return NULL;
}

int tv_cli_cp(int argc, char **argv)
{
    bool unneeded = false;
    const TvOption options[] = {
        {"recursive", 'r', NULL, "accepted, and not needed", .flag = &unneeded},
        {"follow-link", 'L', NULL, "follow SOURCE if it is a link, as is the default",
         .flag = &unneeded},
        {"quiet", 'q', NULL, "show no progress, as is the default", .flag = &unneeded},
        {0}};
    const TvUsage usage = {
        "cp SOURCE DESTINATION",
        "Copies a file or folder into or out of a sandbox. One side is SANDBOX:PATH.\n"
        "A destination that is a folder receives the copy under the source's name, and a\n"
        "source that ends in /. gives its contents. Modes, times and links are kept.",
        options, .min_operands = 2, .max_operands = 2};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    g_auto(Side) from = side_of(operands[0]);
    g_auto(Side) to = side_of(operands[1]);
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) result = check_sides(&from, &to, &error) ? copy(&from, &to, &error) : NULL;
    return result ? 0 : tv_cli_fail(error);
}
