/* A sandbox's private copy of a host folder. */
#include "sandbox/workspace.h"

#include "base/file.h"
#include "sandbox/errand.h"
#include "vm/base.h"
#include "workspace/baseline.h"
#include "workspace/guard.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>

/* One answer may take the reading of a large file, under emulation. */
#define PATIENCE_MS 300000
#define DURATION_MAX_MS 1800000

static char *baseline_path(const TvSandbox *sandbox)
{
    return g_build_filename(tv_sandbox_folder(sandbox), "workspace", NULL);
}

static bool begin(TvErrand *errand, TvSandbox *sandbox, const TvRequester *by, TvMessage *request,
                  GError **error)
{
    tv_message_add(&request, "path", TV_WORKSPACE_PATH);
    if (!tv_errand_begin(errand, sandbox, by, request, error))
        return false;
    errand->wait.patience_ms = PATIENCE_MS;
    errand->wait.deadline_ms = tv_clock_ms() + DURATION_MAX_MS;
    return true;
}

static bool send_baseline(TvSandbox *sandbox, const TvRequester *by, const TvPack *baseline,
                          GError **error)
{
    TvMessage *request = tv_request_new("copy_in");
    tv_message_add(&request, "name", ".");
    /* The image may have some of its folders already, as root's. */
    tv_message_add_number(&request, "adopt", 1);
    tv_message_add(&request, "user", tv_sandbox_makeup(sandbox)->user);
    g_auto(TvErrand) errand = {0};
    if (!begin(&errand, sandbox, by, request, error))
        return false;
    TvTreeCopy peer = {.stream = errand.stream, .wait = &errand.wait};
    return tv_baseline_send(baseline, &peer) ? tv_errand_finish(&errand, error)
                                             : tv_errand_check(&errand, peer.fault.flow, error);
}

/* toolvm's own places, and what a mount hides: a copy of that would land in the mounted folder. */
static GStrv places_to_leave_out(const TvGrant *grant, const TvRequester *by)
{
    g_autoptr(GStrvBuilder) places = g_strv_builder_new();
    g_auto(GStrv) own = tv_guard_places(by->state, by->cache, by->config_path);
    g_strv_builder_addv(places, (const char **)own);
    g_autofree char *top = realpath(grant->workspace, NULL);
    for (guint i = 0; top && i < grant->mounts->len; i++) {
        const char *point = ((const TvMount *)grant->mounts->pdata[i])->guest;
        if (!tv_path_within(point, TV_WORKSPACE_PATH))
            continue;
        g_autofree char *hidden = g_strconcat(top, point + strlen(TV_WORKSPACE_PATH), NULL);
        g_strv_builder_add(places, hidden);
    }
    return g_strv_builder_end(places);
}

static bool check_fits(const TvPack *baseline, int64_t disk_mb, GError **error)
{
    int64_t bytes = 0;
    for (guint i = 0; i < baseline->entries->len; i++)
        bytes += (int64_t)g_bytes_get_size(((const TvEntry *)baseline->entries->pdata[i])->content);
    return bytes < disk_mb * TV_MIB ||
           tv_fail(error, TV_ERROR_EXHAUSTED,
                   "its %" PRId64 " MiB do not fit the sandbox's disk; raise --disk, or add large "
                   "files to .gitignore",
                   bytes / TV_MIB);
}

bool tv_workspace_fill(TvSandbox *sandbox, const TvRequester *by, GError **error)
{
    const TvGrant *grant = tv_sandbox_makeup(sandbox)->grant;
    if (!tv_folder_make(tv_sandbox_folder(sandbox), error))
        return false;
    g_autofree char *path = baseline_path(sandbox);
    g_auto(GStrv) guarded = places_to_leave_out(grant, by);
    const TvWait wait = {.patience_ms = PATIENCE_MS, .cancel_fd = by->cancel_fd};
    g_autofree char *drafts = tv_state_drafts(by->state);
    g_autoptr(TvPack) baseline =
        tv_baseline_take(grant->workspace, guarded, drafts, path, &wait, error);
    if (!baseline)
        return false;
    if (check_fits(baseline, grant->limits.disk_mb, error) &&
        send_baseline(sandbox, by, baseline, error))
        return true;
    g_prefix_error(error, "cannot copy the workspace %s: ", baseline->folder);
    return false;
}

static bool check_has_workspace(TvSandbox *sandbox, GError **error)
{
    g_autofree char *path = baseline_path(sandbox);
    return tv_sandbox_check_alive(sandbox, error) &&
           (g_file_test(path, G_FILE_TEST_EXISTS) ||
            tv_fail(error, TV_ERROR_INVALID,
                    "this sandbox has no workspace; create one with --workspace DIR, or take files "
                    "out of this one with `toolvm cp`"));
}

TvChanges *tv_workspace_changes(TvSandbox *sandbox, const TvRequester *by, const char *const *paths,
                                GError **error)
{
    g_autofree char *path = baseline_path(sandbox);
    g_autoptr(TvPack) baseline =
        check_has_workspace(sandbox, error) ? tv_pack_open(path, error) : NULL;
    g_auto(TvErrand) errand = {0};
    if (!baseline || !begin(&errand, sandbox, by, tv_request_new("changes"), error))
        return NULL;

    TvTreeCopy peer = {.stream = errand.stream, .wait = &errand.wait};
    g_autoptr(GError) failure = NULL;
    g_autofree char *drafts = tv_state_drafts(by->state);
    TvChanges *changes =
        tv_changes_fetch(&peer, g_steal_pointer(&baseline), paths, drafts, &failure);
    /* When the stream has ended, the errand knows best why. */
    if (!changes &&
        (peer.fault.flow == TV_FLOW_OK || tv_errand_check(&errand, peer.fault.flow, error)))
        g_propagate_error(error, g_steal_pointer(&failure));
    return changes;
}

int tv_workspace_claim(TvSandbox *sandbox, GError **error)
{
    if (!check_has_workspace(sandbox, error))
        return -1;
    /* The folder, since its files are shared with forks. */
    g_autofd int fd = tv_file_open(tv_sandbox_folder(sandbox), O_RDONLY | O_DIRECTORY, error);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
        return g_steal_fd(&fd);
    tv_set_error(error, TV_ERROR_CONFLICT,
                 "another apply of this sandbox is under way; wait for it to end");
    return -1;
}

bool tv_workspace_apply(TvSandbox *sandbox, const TvRequester *by, TvChanges *changes,
                        TvApplyMode mode, GError **error)
{
    g_auto(GStrv) guarded = tv_guard_places(by->state, by->cache, by->config_path);
    const bool applied = tv_changes_apply(changes, mode, guarded, error);
    if (mode == TV_APPLY_DRY_RUN || tv_changes_count(changes, TV_OUTCOME_APPLIED) == 0)
        return applied;

    g_autofree char *path = baseline_path(sandbox);
    g_autofree char *drafts = tv_state_drafts(by->state);
    if (tv_changes_record(changes, drafts, path, applied ? error : NULL))
        return applied;
    if (applied)
        g_prefix_error(error, "the files are written, but diff will still show them: ");
    return false;
}
