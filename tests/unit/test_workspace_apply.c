/* Finding a sandbox's changes, showing them, and writing them into the user's folder. */
#include "workspace_pair.h"

#include "workspace/apply.h"
#include "workspace/patch.h"

#define SAME(a, b)                                                                                 \
    "diff -r --no-dereference " a " " b "; diff <(cd " a "; find . -type f -perm -100 | sort) "    \
    "<(cd " b "; find . -type f -perm -100 | sort)"

static void answer(TvTreeCopy *copy, const void *root)
{
    tv_tree_answer(copy, root);
}

static void recite_and_stay(TvTreeCopy *copy, const void *script)
{
    peer_recite(copy, script);
    tv_stream_await(copy->stream, copy->wait);
}

static TvChanges *fetch_from(PeerPart *part, const char *data, const char *path, GError **error)
{
    g_autoptr(Peer) peer = peer_start(part, data);
    return tv_changes_fetch(&peer->near, tv_pack_open("baseline", NULL),
                            (const char *[]){path, NULL}, ".", error);
}

static TvChanges *fetch(const char *path)
{
    TvChanges *changes = fetch_from(answer, "guest", path, NULL);
    assert_non_null(changes);
    return changes;
}

/* Each path after a mark: " " pending, "+" applied, "!" in conflict, "-" left out. */
static char *apply_under(const char *path, TvApplyMode mode)
{
    g_autoptr(TvChanges) changes = fetch(path);
    g_auto(GStrv) guarded = own_places();
    assert_true(tv_changes_apply(changes, mode, guarded, NULL));
    assert_true(tv_changes_record(changes, ".", "baseline", NULL));
    GString *summary = g_string_new(NULL);
    for (guint i = 0; i < changes->list->len; i++) {
        const TvChange *change = &g_array_index(changes->list, TvChange, i);
        g_string_append_printf(summary, "%c%s", " +!-"[change->outcome], change -> path);
    }
    return g_string_free(summary, false);
}

#define assert_applies(mode, expected) assert_owned_equal(apply_under(NULL, (mode)), (expected))

static void start(const char *on_host, const char *in_guest)
{
    g_autofree char *before = g_strconcat("mkdir host; cd host;", on_host, NULL);
    g_autofree char *after = g_strconcat("cd guest;", in_guest, NULL);
    shell(before);
    fill_from("host");
    shell(after);
}

static void save_patch(const char *format)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(TvChanges) changes = fetch(NULL);
    g_autofd int patch = tv_patch_write(changes, format, ".", &PEER_WAIT, &error);
    if (patch < 0)
        fail_msg("%s", error->message);
    g_autofd int saved = tv_file_open("patch", O_WRONLY | O_CREAT | O_TRUNC, NULL);
    assert_true(tv_file_copy(patch, saved, NULL));
}

static void apply_and_the_patch_both_give_the_guests_tree(G_GNUC_UNUSED void **state)
{
    start("mkdir -p gone/deep folder; for f in edit same run gone/deep/f folder/f file relink; do "
          "echo $f >$f; done; ln -s same link; head -c 200000 /dev/urandom >blob",
          "touch -r edit ../t; echo EDIT >edit; touch -r ../t edit; touch same; chmod +x run;"
          "rm -r gone folder file relink; echo x >folder; mkdir -p file new/deep; echo y >file/f;"
          "ln -sf edit link; ln -s same relink; : >new/empty; printf 'a\\r\\nb' >new/deep/crlf;"
          "printf '\\0' >>blob; echo z >$'odd \"\\\\\\n\\e\\xff'; echo z >'é b'");
    save_patch("binary");
    shell("cp -a host patched; cd patched; git apply --whitespace=nowarn ../patch; cd ..;" SAME(
        "patched", "guest"));
    assert_applies(TV_APPLY_ALL, "+blob+edit+file+file/f+folder+folder/f+gone/deep/f+link"
                                 "+new/deep/crlf+new/empty+odd \"\\\n\x1b\xff+relink+run+é b");
    shell(SAME("host", "guest"));
    assert_applies(TV_APPLY_ALL, "");
}

static void no_attribute_hides_a_change(G_GNUC_UNUSED void **state)
{
    start("echo old >f", "echo new >f; echo '* -diff' >.gitattributes");
    save_patch("patch");
    assert_prints("tail -n 5 patch", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n");
    save_patch("stat");
    shell("grep -q '2 files changed' patch");
}

static void new_files_follow_the_guests_rules_and_old_ones_always_count(G_GNUC_UNUSED void **state)
{
    start("echo '*.o' >.gitignore; mkdir src; echo 1 >src/a",
          "echo src >>.gitignore; echo 2 >src/a; touch x.o src/new; mkfifo pipe");
    assert_applies(TV_APPLY_DRY_RUN, " .gitignore src/a");
    assert_prints("cat host/src/a", "1\n");
}

static void one_conflict_stops_everything(G_GNUC_UNUSED void **state)
{
    start("for f in a both deleted edited mine same; do echo 0 >$f; done",
          "for f in a added both deleted same; do echo 1 >$f; done; rm edited");
    shell("cd host; for f in added both edited mine; do echo 2 >$f; done; rm deleted;"
          "echo 1 >same; cp -a . ../before");
    assert_applies(TV_APPLY_ALL, " a!added!both!deleted!edited+same");
    shell(SAME("host", "before"));
    assert_applies(TV_APPLY_SKIPPING_CONFLICTS, "+a!added!both!deleted!edited");
    assert_prints("cd host; grep . * | xargs", "a:1 added:2 both:2 edited:2 mine:2 same:1\n");
}

static void never_replaces_what_the_sandbox_did_not_get(G_GNUC_UNUSED void **state)
{
    start("echo .env >.gitignore; mkdir d; echo key | tee .env >d/.env; touch d/f",
          ": >.gitignore; echo theirs >.env; rm -r d; touch d");
    assert_applies(TV_APPLY_SKIPPING_CONFLICTS, "!.env+.gitignore!d+d/f");
    assert_prints("cat host/.env host/d/.env", "key\nkey\n");
}

static void applies_in_steps_and_spares_copies_of_the_baseline(G_GNUC_UNUSED void **state)
{
    start("mkdir a; echo 0 | tee a/f >ab", "echo 1 | tee a/f >ab");
    shell("ln baseline linked; cp baseline copied");
    g_autoptr(GError) error = NULL;
    assert_null(fetch_from(answer, "guest", "typo", &error));
    assert_refused(error, TV_ERROR_NOT_FOUND, "has no typo");
    assert_owned_equal(apply_under("a", TV_APPLY_ALL), "+a/f");
    shell("echo 2 >guest/a/f");
    assert_applies(TV_APPLY_ALL, "+a/f+ab");
    shell("cmp linked copied;" SAME("host", "guest"));
}

static void writes_through_no_link_of_the_users(G_GNUC_UNUSED void **state)
{
    start("mkdir d ../other; echo 0 | tee d/f d/gone soft hard ../other/{f,gone} >/dev/null",
          "echo 1 | tee d/f d/new soft >hard; rm d/gone");
    shell("cd host; rm -r d; ln -s ../other d; ln -sf ../other/f soft; ln -f ../other/f hard");
    assert_applies(TV_APPLY_SKIPPING_CONFLICTS, "!d/f+d/gone!d/new+hard!soft");
    assert_prints("grep -r . other | sort", "other/f:0\nother/gone:0\n");
}

static void refuses_a_folder_that_became_a_link(G_GNUC_UNUSED void **state)
{
    start(":", "touch f");
    shell("mv host other; ln -s other host");
    g_autoptr(TvChanges) changes = fetch(NULL);
    g_autoptr(GError) error = NULL;
    assert_false(tv_changes_apply(changes, TV_APPLY_ALL, (char *[]){NULL}, &error));
    assert_refused(error, TV_ERROR_CONFLICT, "leads through a link");
}

static void leaves_out_links_that_lead_out(G_GNUC_UNUSED void **state)
{
    start("mkdir d", "ln -s /etc abs; ln -s .. up; ln -s .. d/top; ln -s d/top/.. sly;"
                     "ln -s .git/hooks hooks; ln -s ../f d/near");
    assert_applies(TV_APPLY_ALL, "-abs+d/near+d/top-hooks-sly-up");
    assert_prints("cd host; find . -type l | sort", "./d/near\n./d/top\n");
}

static void leaves_git_directories_alone(G_GNUC_UNUSED void **state)
{
    start(GIT "init -q;" GIT "init -q --bare bare; cp -a . ../before",
          GIT "init -q; mkdir -p bare/hooks sub fake .GIT '.git.' GIT~1 $'.g\\xe2\\x80\\x8cit';"
              "touch .git/hooks/pre-commit bare/hooks/update {.GIT,.git.,GIT~1}/config;"
              "touch $'.g\\xe2\\x80\\x8cit/config';"
              "echo 'gitdir: ../fake' >sub/.git; echo 'ref: refs/heads/x' >fake/HEAD;"
              "echo x >.gitmodules");
    assert_applies(TV_APPLY_ALL, "+.gitmodules-bare/hooks/update-fake/HEAD");
    shell("rm host/.gitmodules;" SAME("host", "before"));
}

static void leaves_the_config_of_toolvm_alone(G_GNUC_UNUSED void **state)
{
    start(":", "mkdir -p own/state; touch toolvm.yaml other.yaml own/state/db");
    assert_applies(TV_APPLY_ALL, "+other.yaml-own/state/db-toolvm.yaml");
    assert_prints("ls host", "other.yaml\n");
}

static void leaves_the_way_to_the_config_alone(G_GNUC_UNUSED void **state)
{
    start("mkdir linux; ln -s linux current; ln -s current/toolvm.yaml toolvm.yaml",
          "mkdir evil; touch {evil,linux}/toolvm.yaml; ln -sfn evil current; ln -s evil own");
    assert_applies(TV_APPLY_ALL, "-current+evil/toolvm.yaml-linux/toolvm.yaml-own");
    shell("test ! -e host/toolvm.yaml");
}

static void takes_no_mode_but_the_right_to_execute(G_GNUC_UNUSED void **state)
{
    start("echo 0 >key; chmod 600 key",
          "echo 1 | tee key tool >private; chmod 666 key; chmod 6777 tool; chmod 600 private");
    assert_applies(TV_APPLY_ALL, "+key+private+tool");
    assert_prints("stat -c %a host/*", "600\n600\n755\n");
}

static char *fingerprint_after(const char *script)
{
    shell(script);
    g_autoptr(TvChanges) changes = fetch(NULL);
    return tv_changes_fingerprint(changes);
}

static void the_fingerprint_follows_the_changes(G_GNUC_UNUSED void **state)
{
    start("echo 0 >f", "echo 1 >f");
    g_autofree char *first = fingerprint_after(":");
    g_autofree char *edited = fingerprint_after("echo 2 >guest/f");
    g_autofree char *executable = fingerprint_after("echo 1 >guest/f; chmod +x guest/f");
    assert_string_not_equal(first, edited);
    assert_string_not_equal(first, executable);
    assert_owned_equal(fingerprint_after("chmod -x guest/f"), first);
}

static void refuses_a_guest_that_lies(G_GNUC_UNUSED void **state)
{
    static const char *const LIES[] = {
        "type=file,name=../f;.;type=file;>x",
        "type=directory,name=..;.;.",
        "type=file,name=.git/config;.;type=file;>x",
        "type=symlink,name=d;type=directory,name=d;.;.;type=symlink,target=x",
        "type=file;.",
        "type=file,name=f;.;type=file,same=1",
        "type=file,name=f;.;type=symlink",
        ">x",
    };
    start(":", ":");
    for (size_t i = 0; i < G_N_ELEMENTS(LIES); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(fetch_from(recite_and_stay, LIES[i], NULL, &error));
        assert_refused(error, TV_ERROR_GUEST, "workspace");
    }
    g_autoptr(TvChanges) honest =
        fetch_from(recite_and_stay, "type=file,name=f;.;type=file;>x", NULL, NULL);
    assert_int_equal(honest->list->len, 1);
}

static void a_missing_copy_is_an_error_and_not_a_deletion(G_GNUC_UNUSED void **state)
{
    start("touch f", "rm -r ../guest");
    assert_null(fetch_from(answer, "guest", NULL, NULL));
}

static void takes_more_files_than_one_round_holds(G_GNUC_UNUSED void **state)
{
    start("touch {1..2500}", "echo x | tee 1 1500 >999");
    assert_applies(TV_APPLY_ALL, "+1+1500+999");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(apply_and_the_patch_both_give_the_guests_tree),
        scratch_test(no_attribute_hides_a_change),
        scratch_test(new_files_follow_the_guests_rules_and_old_ones_always_count),
        scratch_test(one_conflict_stops_everything),
        scratch_test(never_replaces_what_the_sandbox_did_not_get),
        scratch_test(applies_in_steps_and_spares_copies_of_the_baseline),
        scratch_test(writes_through_no_link_of_the_users),
        scratch_test(refuses_a_folder_that_became_a_link),
        scratch_test(leaves_out_links_that_lead_out),
        scratch_test(leaves_git_directories_alone),
        scratch_test(leaves_the_config_of_toolvm_alone),
        scratch_test(leaves_the_way_to_the_config_alone),
        scratch_test(takes_no_mode_but_the_right_to_execute),
        scratch_test(the_fingerprint_follows_the_changes),
        scratch_test(refuses_a_guest_that_lies),
        scratch_test(a_missing_copy_is_an_error_and_not_a_deletion),
        scratch_test(takes_more_files_than_one_round_holds),
    };
    return cmocka_run_group_tests(tests, enter_home, leave_home);
}
