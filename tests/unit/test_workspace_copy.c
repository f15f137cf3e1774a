/* What a sandbox gets of the user's folder. */
#include "workspace_pair.h"

#include "workspace/ignore.h"

#define FILES "find . ! -type d -printf '%P\\n' | LC_ALL=C sort"
#define assert_copies(folder, expected)                                                            \
    do {                                                                                           \
        fill_from(folder);                                                                         \
        assert_prints("cd guest; " FILES " | xargs", expected "\n");                               \
    } while (0)

static void copies_modes_times_and_links_but_no_git_directory(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p host/{empty,a/b,a.b,sub} secret; touch secret/key; cd host;" GIT "init -q;" GIT
          "init -q --bare bare; echo 'gitdir: x' >sub/.git; mkfifo pipe; ln -s ../secret out;"
          "echo x >a/b/run; chmod 4755 a/b/run; touch -d @1000.5 a/b/run; echo y >a.b/key;"
          "chmod 600 a.b/key");
    fill_from("host");
    assert_prints("cd guest; find . -printf '%P %y %m %l\\n' | LC_ALL=C sort | xargs;"
                  "stat -c %.1Y a/b/run; cat a/b/run",
                  "d 755 a d 755 a.b d 755 a.b/key f 600 a/b d 755 a/b/run f 755 empty d 755 "
                  "out l 777 ../secret sub d 755\n1000.5\nx\n");
}

static char *random_rules(GRand *random)
{
    static const char *const STEPS[] = {"a",  "b",    "ab",   "*",    "*",           "**",  "**",
                                        "?",  "a*",   "*.c",  "[ab]", "[!a]",        "x.c", "\\#h",
                                        "#h", "\\!n", "s\\ ", "a ",   "[[:alpha:]]b"};
    GString *text = g_string_new(NULL);
    for (int line = g_rand_int_range(random, 0, 5); line > 0; line--) {
        g_string_append(text, g_rand_int_range(random, 0, 3) ? "" : "!");
        g_string_append(text, g_rand_int_range(random, 0, 4) ? "" : "/");
        for (int step = g_rand_int_range(random, 1, 4); step > 0; step--) {
            g_string_append(text, STEPS[g_rand_int_range(random, 0, G_N_ELEMENTS(STEPS))]);
            g_string_append(text, step > 1 || !g_rand_int_range(random, 0, 4) ? "/" : "");
        }
        g_string_append_c(text, '\n');
    }
    return g_string_free(text, false);
}

static void picks_what_git_picks_under_random_rules(G_GNUC_UNUSED void **state)
{
    shell("mkdir host; cd host;" GIT "init -q; mkdir -p {0..99}/{a,b}/{a,b};"
          "for d in {0..99}/{.,a,b,{a,b}/{a,b}}; do for f in ab x.c '#h' '!n' 's '; do :>\"$d/$f\";"
          "done; done");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 200; i++) {
        g_autofree char *path = g_strdup_printf("host/%d/%s.gitignore", i / 2, i % 2 ? "a/" : "");
        g_autofree char *rules = random_rules(random);
        scratch_write(path, rules);
    }
    fill_from("host");
    shell("diff <(git -C host ls-files -o --exclude-standard | LC_ALL=C sort) <(cd guest; " FILES
          "); n=$(find guest -type f | wc -l); ((n > 1000 && n < 3400))");
}

static void reads_rules_as_people_save_them(G_GNUC_UNUSED void **state)
{
    static const char *const SAVES[] = {
        "printf '.env\\nout/'",
        "printf '.env\\rout/\\r'",
        "printf '\\xef\\xbb\\xbf.env\\r\\n\\r\\n# note\\r\\nout/  \\r\\n'",
        "printf '.env\\r\\nout/\\r\\n' | iconv -t UTF-16",
        "printf '\\xff\\0x\\n.env\\nout/\\n'",
    };
    shell("mkdir -p host/out; touch host/{.env,out/o,kept}");
    for (size_t i = 0; i < G_N_ELEMENTS(SAVES); i++) {
        g_autofree char *save = g_strconcat(SAVES[i], " >host/.gitignore", NULL);
        shell(save);
        assert_copies("host", ".gitignore kept");
    }
}

static void honours_rules_from_outside_the_folder(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p host/app ~/.config/git; cd host;" GIT "init -q; touch app/{1,2,3,4,5,6};"
          "echo 1 >~/.config/git/ignore; echo 2 >.git/info/exclude;"
          "printf '/app/3\\n/4\\n' >.gitignore");
    assert_copies("host/app", "4 5 6");
    shell("echo 5 >~/mine; git config --global core.excludesFile '~/mine'");
    assert_copies("host/app", "1 4 6");
    shell("rm -r ~/.gitconfig ~/.config/git; printf '6\\n*\\n' >host/.gitignore");
    assert_copies("host/app", "1 3 4 5");
}

static void copies_tracked_files_whatever_the_rules_say(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p host/out; cd host;" GIT "init -q; printf 'out\\n*.log\\n' >.gitignore;"
          "touch out/{kept,junk} {kept,junk}.log; git add -f .gitignore out/kept kept.log;" GIT
          "commit -qm x; git worktree add -q ../tree; echo own >.git/info/exclude;"
          "touch ../tree/{own,junk.log};" GIT "init -q sub; touch sub/{a,b}.log;"
          "git -C sub add a.log; git update-index --index-version 4");
    assert_copies("host", ".gitignore kept.log out/kept sub/a.log");
    assert_copies("tree", ".gitignore kept.log out/kept");
    shell("echo garbage >host/.git/index");
    assert_copies("host", ".gitignore sub/a.log");
}

static void refuses_an_index_of_endless_paths(G_GNUC_UNUSED void **state)
{
    shell("mkdir host; cd host;" GIT "init -q; deep=$(printf /123456789012345%.0s {1..125});"
          "printf \"100644 $(git hash-object /dev/null)\\t%s$deep\\n\" {1..1200} |"
          "git update-index --index-info");
    g_autoptr(GError) error = NULL;
    assert_null(take("host", &error));
    assert_refused(error, TV_ERROR_EXHAUSTED, "git index");
}

static void runs_nothing_that_the_repository_names(G_GNUC_UNUSED void **state)
{
    shell("mkdir host; cd host;" GIT "init -q; touch f; git add f;"
          "git config core.fsmonitor \"touch $PWD/../ran; false\"");
    assert_copies("host", "f");
    shell("test ! -e ran; git -C host status -s; test -e ran");
}

static void leaves_out_the_files_of_toolvm(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p host/own/{state,cache}; touch host/own/{state/db,cache/image,kept} "
          "host/real.yaml;"
          "ln -s real.yaml host/toolvm.yaml");
    assert_copies("host", "own/kept");
    g_autoptr(GError) error = NULL;
    assert_null(take("host/own/state", &error));
    assert_refused(error, TV_ERROR_INVALID, "belongs to toolvm");
}

static void refuses_what_is_no_project(G_GNUC_UNUSED void **state)
{
    shell("touch file; ln -s ~ home; mkdir host; truncate -s 3G host/disk.img");
    g_autoptr(GError) error = NULL;
    assert_null(take("missing", &error));
    assert_refused(error, TV_ERROR_INVALID, "No such file");
    assert_null(take("file", &error));
    assert_refused(error, TV_ERROR_INVALID, "not a folder");
    assert_null(take("home", &error));
    assert_refused(error, TV_ERROR_INVALID, "whole home folder");
    assert_null(take("host", &error));
    assert_refused(error, TV_ERROR_EXHAUSTED, "such as disk.img");
    shell("yes rule | head -c 1100000 >host/.gitignore");
    assert_null(take("host", &error));
    assert_contains(error->message, ".gitignore");
    assert_prints("ls -A", "file\nhome\nhost\n");
}

static void matches_many_stars_without_blowing_up(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 0; i < 80; i++)
        g_string_append(text, i < 40 ? "**/a/" : "*a");
    g_autoptr(GBytes) file = g_bytes_new(text->str, text->len);
    g_autoptr(TvIgnore) rules = tv_ignore_new();
    assert_true(tv_ignore_add(rules, file, NULL));
    for (int i = 0; i < 100; i++)
        tv_ignore_enter(rules, "a");
    g_autofree char *name = g_strnfill(200, 'a');
    bool ignored = false;
    assert_true(tv_ignore_check(rules, name, false, &ignored, NULL) && ignored);
    name[199] = 'b';
    assert_true(tv_ignore_check(rules, name, false, &ignored, NULL) && !ignored);
}

static void refuses_a_damaged_baseline(G_GNUC_UNUSED void **state)
{
    shell("mkdir host; echo x >host/f");
    fill_from("host");
    g_autoptr(GBytes) whole = tv_file_load("baseline", G_MAXINT, NULL);
    for (size_t size = 0; size < g_bytes_get_size(whole); size++) {
        scratch_put("cut", O_TRUNC, g_bytes_get_data(whole, NULL), size);
        g_autoptr(GError) error = NULL;
        assert_null(tv_pack_open("cut", &error));
        assert_refused(error, TV_ERROR_DAMAGED, "toolvm cp");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(copies_modes_times_and_links_but_no_git_directory),
        scratch_test(picks_what_git_picks_under_random_rules),
        scratch_test(reads_rules_as_people_save_them),
        scratch_test(honours_rules_from_outside_the_folder),
        scratch_test(copies_tracked_files_whatever_the_rules_say),
        scratch_test(refuses_an_index_of_endless_paths),
        scratch_test(runs_nothing_that_the_repository_names),
        scratch_test(leaves_out_the_files_of_toolvm),
        scratch_test(refuses_what_is_no_project),
        cmocka_unit_test(matches_many_stars_without_blowing_up),
        scratch_test(refuses_a_damaged_baseline),
    };
    return cmocka_run_group_tests(tests, enter_home, leave_home);
}
