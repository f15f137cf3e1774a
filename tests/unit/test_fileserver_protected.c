/* What stays read-only in a writable mount, whichever way a guest comes at it. */
#include "ninep_client.h"

#define REPOSITORY "repository() { mkdir -p $1/hooks; touch $1/{config,HEAD,hooks/pre-commit}; };"

static Guest *mount_after(const char *script)
{
    g_autofree char *whole = g_strconcat(REPOSITORY "mkdir share; cd share;", script, NULL);
    shell(whole);
    return guest_mount(TV_MOUNT_WRITABLE);
}

static void assert_attempts(Guest *guest, const char *path, int outcome)
{
    assert_int_equal(try_create(guest, "spare", O_WRONLY, 0644), 0);
    const int outcomes[] = {
        try_write(guest, path, O_WRONLY, "x"), try_create(guest, path, O_WRONLY | O_TRUNC, 0644),
        try_set(guest, path, SET_SIZE, 1),     try_set(guest, path, SET_MODE, 0755),
        try_link(guest, path, "second"),       try_rename(guest, "spare", path),
        try_rename(guest, path, "moved"),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(outcomes); i++)
        if (outcomes[i] != outcome)
            fail_msg("attempt %zu at %s: %s", i, path, g_strerror(outcomes[i]));
    assert_int_equal(try_remove(guest, outcome ? path : "second", 0), outcome);
}

static void assert_each(Guest *guest, const char *paths, int outcome)
{
    g_auto(GStrv) list = g_strsplit(paths, " ", -1);
    for (char **path = list; *path; path++)
        assert_attempts(guest, *path, outcome);
}

#define assert_protected(guest, paths) assert_each((guest), (paths), EROFS)
#define assert_open(guest, paths) assert_each((guest), (paths), 0)

static void keeps_hooks_and_configs_unless_told_otherwise(G_GNUC_UNUSED void **state)
{
    static const char PATHS[] = ".git/config .git/hooks/pre-commit .mcp.json .cursor/mcp.json "
                                ".vscode/mcp.json .claude/settings.json";
    g_autoptr(Guest) guest =
        mount_after("repository .git; mkdir .cursor .vscode .claude; echo {} >.mcp.json;"
                    "touch config .{cursor,vscode}/mcp.json .claude/settings.json .cursor/rules");
    assert_protected(guest, PATHS);
    assert_owned_equal(read_whole(guest, ".mcp.json"), "{}\n");
    assert_open(guest, "config .git/HEAD .cursor/rules");

    g_autoptr(Guest) trusted = guest_mount(TV_MOUNT_UNPROTECTED);
    assert_open(trusted, PATHS);
}

static void a_repository_gains_no_hook_and_no_other_config(G_GNUC_UNUSED void **state)
{
    g_autoptr(Guest) guest = mount_after("repository .git; mkdir -p bare/.git; touch f");
    static const char *const PATHS[] = {".git/hooks/post-merge", ".git/commondir",
                                        ".git/config.worktree",  ".git/config.lock",
                                        ".git/CONFIG",           "bare/.git/hooks"};
    for (size_t i = 0; i < G_N_ELEMENTS(PATHS); i++) {
        assert_int_equal(try_create(guest, PATHS[i], O_WRONLY, 0755), EROFS);
        assert_int_equal(try_mkdir(guest, PATHS[i], 0755), EROFS);
        assert_int_equal(try_symlink(guest, PATHS[i], "../f"), EROFS);
        assert_int_equal(try_link(guest, "f", PATHS[i]), EROFS);
        assert_int_equal(try_rename(guest, "f", PATHS[i]), EROFS);
    }
    assert_int_equal(try_create(guest, ".git/index.lock", O_WRONLY, 0644), 0);
}

static void the_folders_around_them_keep_their_names(G_GNUC_UNUSED void **state)
{
    g_autoptr(Guest) guest = mount_after("repository a/b/.git; mkdir a/other");
    assert_int_equal(try_rename(guest, "a/b/.git/hooks", "x"), EROFS);
    assert_int_equal(try_rename(guest, "a/b/.git", "x"), EROFS);
    assert_int_equal(try_rename(guest, "a", "x"), EROFS);
    assert_int_equal(try_rename(guest, "a/other", "x"), 0);
}

static void the_folders_around_them_stay_open_to_the_next_search(G_GNUC_UNUSED void **state)
{
    g_autoptr(Guest) guest = mount_after("repository a/.git; mkdir other");
    assert_int_equal(try_set(guest, "a/.git", SET_MODE, 0600), EROFS);
    assert_int_equal(try_set(guest, "a", SET_MODE, 0300), EROFS);
    assert_int_equal(try_set(guest, "a/.git", SET_MODE, 0500), 0);
    assert_int_equal(try_set(guest, "other", SET_MODE, 0), 0);
}

static void finds_submodules_worktrees_and_bare_repositories(G_GNUC_UNUSED void **state)
{
    g_autoptr(Guest) guest = mount_after(
        "repository .git; repository .git/modules/lib/sub; repository mirror.git;"
        "mkdir -p lib/sub .git/worktrees/w; touch lib/sub/.git .git/worktrees/w/{commondir,HEAD}");
    assert_protected(guest, ".git/modules/lib/sub/config .git/modules/lib/sub/hooks/pre-commit "
                            "lib/sub/.git .git/worktrees/w/commondir mirror.git/config");
    assert_open(guest, ".git/modules/lib/sub/HEAD .git/worktrees/w/HEAD mirror.git/HEAD");
}

static void follows_a_git_file_to_its_folder(G_GNUC_UNUSED void **state)
{
    g_autoptr(Guest) guest = mount_after(
        "repository .bare; mkdir -p main .bare/worktrees/main; cd main;"
        "printf 'gitdir: ../.bare/worktrees/main\\r\\n' >.git; cd ..;"
        "echo ../.. >.bare/worktrees/main/commondir; repository store; ln -s store .git");
    assert_protected(guest, "main/.git .bare/config .bare/hooks/pre-commit store/config");
    assert_open(guest, ".bare/HEAD store/HEAD");
}

static void protects_what_a_link_leads_to(G_GNUC_UNUSED void **state)
{
    g_autoptr(Guest) guest =
        mount_after("repository .git; mkdir real; touch real/{hook,mcp,other}; ln -s real tools;"
                    "ln -s ../../tools/hook .git/hooks/pre-push; ln -s tools/mcp .mcp.json;"
                    "ln -s ../../real/missing .git/hooks/commit-msg");
    assert_protected(guest, "real/hook real/mcp");
    assert_int_equal(try_create(guest, "real/missing", O_WRONLY, 0755), EROFS);
    assert_int_equal(try_remove(guest, "tools", 0), EROFS);
    assert_int_equal(try_remove(guest, ".mcp.json", 0), EROFS);
    assert_open(guest, "real/other");
}

static void holds_after_the_host_replaces_the_file(G_GNUC_UNUSED void **state)
{
    g_autoptr(Guest) guest = mount_after("repository .git; touch draft");
    const int held = fid_of(guest, "draft");
    assert_int_equal(ask(guest, T_OPEN, "44", held, O_WRONLY), 0);
    assert_int_equal(ask(guest, T_WRITE, "48d", held, 0, "x"), 0);
    shell("mv share/draft share/.git/config");
    assert_int_equal(ask(guest, T_WRITE, "48d", held, 0, "y"), EROFS);
    assert_protected(guest, ".git/config");
}

static void searches_four_folders_down_but_not_in_packages(G_GNUC_UNUSED void **state)
{
    g_autoptr(Guest) guest = mount_after(
        "mkdir -p 1/2/3/4/5 node_modules/p; touch {1/2/3/4,1/2/3/4/5,node_modules/p}/.mcp.json");
    assert_protected(guest, "1/2/3/4/.mcp.json");
    assert_open(guest, "1/2/3/4/5/.mcp.json node_modules/p/.mcp.json");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(keeps_hooks_and_configs_unless_told_otherwise),
        scratch_test(a_repository_gains_no_hook_and_no_other_config),
        scratch_test(the_folders_around_them_keep_their_names),
        scratch_test(the_folders_around_them_stay_open_to_the_next_search),
        scratch_test(finds_submodules_worktrees_and_bare_repositories),
        scratch_test(follows_a_git_file_to_its_folder),
        scratch_test(protects_what_a_link_leads_to),
        scratch_test(holds_after_the_host_replaces_the_file),
        scratch_test(searches_four_folders_down_but_not_in_packages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
