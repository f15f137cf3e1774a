/* Writes a sandbox's changes as git would show them, by giving git two commits to compare. Neither
 * is checked out, so no .gitattributes file can hide a change. */
#include "workspace/patch.h"

#include "base/file.h"
#include "workspace/git.h"

#include <stdio.h>

#define COMPARE(options)                                                                           \
    "git -c fastimport.unpackLimit=0 -c core.compression=0 fast-import --quiet --depth=0 && "      \
    "exec git -c core.quotePath=false diff-tree -r " options " before after --"

const char *const TV_PATCH_FORMATS[] = {"patch", "binary", "stat", NULL};
static const char *const SCRIPTS[] = {COMPARE("--patch"), COMPARE("--binary"),
                                      COMPARE("--stat --summary")};

static bool write_entry(int fd, const TvEntry *entry)
{
    size_t size = 0;
    const void *bytes = g_bytes_get_data(entry->content, &size);
    g_autofree char *name = g_strescape(entry->path, NULL);
    return dprintf(fd, "M %o inline \"%s\"\ndata %zu\n", tv_entry_kind(entry->mode), name, size) >
               0 &&
           tv_file_write(fd, bytes, size) && tv_file_write(fd, "\n", 1);
}

/* In the format of git-fast-import(1). */
static bool write_commit(int fd, const TvChanges *changes, bool after)
{
    bool written = dprintf(fd, "commit refs/heads/%s\ncommitter <> 0 +0000\ndata 0\n",
                           after ? "after" : "before") > 0;
    for (guint i = 0; written && i < changes->list->len; i++) {
        const TvChange *change = &g_array_index(changes->list, TvChange, i);
        const TvEntry *entry = after ? change->after : change->before;
        written = !entry || write_entry(fd, entry);
    }
    return written;
}

static bool check_size(const TvChanges *changes, GError **error)
{
    size_t total = 0;
    for (guint i = 0; i < changes->list->len; i++) {
        const TvChange *change = &g_array_index(changes->list, TvChange, i);
        total += (change->before ? g_bytes_get_size(change->before->content) : 0) +
                 (change->after ? g_bytes_get_size(change->after->content) : 0);
    }
    return total <= TV_PATCH_BYTES_MAX ||
           tv_fail(error, TV_ERROR_EXHAUSTED,
                   "the changed files hold more than %zu MiB; list them with --name-status, and "
                   "name the paths to show",
                   TV_PATCH_BYTES_MAX >> 20);
}

int tv_patch_write(const TvChanges *changes, const char *format, const char *scratch,
                   const TvWait *wait, GError **error)
{
    g_autofd int input = check_size(changes, error) ? tv_file_anonymous(scratch, error) : -1;
    g_autofd int output = input < 0 ? -1 : tv_file_anonymous(scratch, error);
    if (output < 0 || changes->list->len == 0)
        return g_steal_fd(&output);
    if (!write_commit(input, changes, false) || !write_commit(input, changes, true)) {
        tv_set_errno(error, "cannot write to %s", scratch);
        return -1;
    }

    const char *script = SCRIPTS[0];
    for (size_t i = 0; TV_PATCH_FORMATS[i]; i++)
        if (g_str_equal(format, TV_PATCH_FORMATS[i]))
            script = SCRIPTS[i];
    lseek(input, 0, SEEK_SET);
    if (!tv_git_run(script, input, output, wait, error)) {
        g_prefix_error(error, "cannot show the changes, though --name-status can list them: ");
        return -1;
    }
    lseek(output, 0, SEEK_SET);
    return g_steal_fd(&output);
}
