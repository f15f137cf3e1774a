/* A workspace with no VM: the user's folder is ./host, and the sandbox's copy is ./guest. */
#pragma once

#include "tree_peer.h"

#include "workspace/baseline.h"
#include "workspace/guard.h"

#define GIT "git -c user.name=t -c user.email=t@example.com -c init.defaultBranch=main "

/* A home of the tests' own, so that no rule or config of the user's counts. */
static TvDraft *test_home;

static inline int enter_home(G_GNUC_UNUSED void **state)
{
    test_home = scratch_new();
    static const char *const UNSET[] = {"XDG_CONFIG_HOME", "GIT_DIR", "GIT_CONFIG_GLOBAL"};
    for (size_t i = 0; i < G_N_ELEMENTS(UNSET); i++)
        g_unsetenv(UNSET[i]);
    g_setenv("GIT_CONFIG_NOSYSTEM", "1", true);
    return g_setenv("HOME", test_home, true) ? 0 : -1;
}

static inline int leave_home(G_GNUC_UNUSED void **state)
{
    tv_path_remove(test_home);
    g_free(test_home);
    return 0;
}

static inline void receive_as_guest(TvTreeCopy *copy, const void *path)
{
    tv_tree_receive(copy, &(TvTreeTarget){path, ".", true, (uid_t)-1, (gid_t)-1});
}

/* As if toolvm kept its own files in the user's folder. */
static inline GStrv own_places(void)
{
    g_autofree char *state = g_canonicalize_filename("host/own/state", NULL);
    g_autofree char *cache = g_canonicalize_filename("host/own/cache", NULL);
    g_autofree char *config = g_canonicalize_filename("host/toolvm.yaml", NULL);
    return tv_guard_places(state, cache, config);
}

static inline TvPack *take(const char *folder, GError **error)
{
    g_auto(GStrv) guarded = own_places();
    return tv_baseline_take(folder, guarded, ".", "baseline", &PEER_WAIT, error);
}

static inline void fill_from(const char *folder)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(TvPack) baseline = take(folder, &error);
    if (!baseline)
        fail_msg("%s", error->message);
    tv_path_remove("guest");
    g_autoptr(Peer) peer = peer_start(receive_as_guest, "guest");
    assert_true(tv_baseline_send(baseline, &peer->near));
    assert_int_equal(tv_stream_await(peer->near.stream, &PEER_WAIT), TV_FLOW_CLOSED);
}
