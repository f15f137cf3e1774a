/* Copies of trees, from honest senders and hostile ones. */
#include "tree_peer.h"

#define LISTING "find . -printf '%p %y %m %l\\n' -type f -printf '%T@\\n' -exec cksum {} \\;"
#define OUTSIDE "find . -path ./out -prune -o ! -name . -printf '%p %y %m %s %T@ %C@\\n' | sort"
#define FOLDER "type=directory,mode=493"

static TvFault fault;
static char reports[1024];

static void note(const char *path, const char *what, G_GNUC_UNUSED void *data)
{
    g_autofree char *line = g_strdup_printf("%s: %s\n", path, what);
    g_strlcat(reports, line, sizeof reports);
}

static void send_tree(TvTreeCopy *copy, const void *source)
{
    tv_tree_send(copy, source);
}

static bool receive(PeerPart *sender, const char *data, const char *path, const char *name)
{
    g_autoptr(Peer) peer = peer_start(sender, data);
    *reports = '\0';
    peer->near.report = note;
    const bool received =
        tv_tree_receive(&peer->near, &(TvTreeTarget){path, name, false, (uid_t)-1, (gid_t)-1});
    fault = peer->near.fault;
    return received;
}

static void keeps_bytes_types_modes_times_and_links(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p in/empty in/locked; cd in; echo x >run; chmod 755 run; echo y >key;"
          "chmod 600 key; : >none; head -c 1000001 /dev/urandom >big; ln -s run near;"
          "ln -s /no/such dangling; ln -s .. up; echo z >$'odd\\n\\xff =name'; echo w >locked/f;"
          "chmod 555 locked");
    assert_true(receive(send_tree, "in", "out", "in"));
    shell("diff <(cd in; " LISTING " | sort) <(cd out; " LISTING " | sort)");
    assert_string_equal(reports, "");
}

static void goes_into_a_folder_or_takes_a_new_name(G_GNUC_UNUSED void **state)
{
    shell("mkdir in out; echo new >in/f; echo old >out/f; echo mine >out/g");
    assert_true(receive(send_tree, "in", "out", "in"));
    assert_true(receive(send_tree, "in", "out", "."));
    assert_true(receive(send_tree, "in/f", "out/h", "f"));
    assert_false(receive(send_tree, "in/f", "out/missing/", "f"));
    assert_prints("grep -r . out | sort", "out/f:new\nout/g:mine\nout/h:new\nout/in/f:new\n");
}

static void names_a_copy_after_its_source(G_GNUC_UNUSED void **state)
{
    static const char *const CASES[][2] = {{"a/b", "b"},  {"a/b//", "b"}, {"a/.", "."},
                                           {"a/..", "."}, {"/", "."},     {"", "."}};
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        char name[NAME_MAX + 1];
        tv_tree_name(CASES[i][0], name);
        assert_string_equal(name, CASES[i][1]);
    }
}

static void reports_what_it_does_not_keep(G_GNUC_UNUSED void **state)
{
    shell("mkdir in; mkfifo in/pipe; echo x >in/tool; chmod 6755 in/tool");
    assert_true(receive(send_tree, "in", "out", "in"));
    assert_contains(reports, "out/pipe: left out");
    assert_contains(reports, "out/tool: copied without its set-id bits");
    assert_prints("stat -c '%n %a' out/*", "out/tool 755\n");
}

static void refuses_names_that_lead_out(G_GNUC_UNUSED void **state)
{
    static const char *const NAMES[] = {"..", ".", "", "../escaped", "a/b", "/no/such"};
    static const char *const KINDS[] = {"type=file;>x", "type=symlink,target=x", FOLDER ";."};
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES) * G_N_ELEMENTS(KINDS); i++) {
        g_autofree char *script =
            g_strdup_printf(FOLDER ";name=%s,%s;.", NAMES[i / 3], KINDS[i % 3]);
        assert_false(receive(peer_recite, script, "out", "."));
        assert_contains(fault.text, "leads out of its folder");
    }
    assert_true(receive(peer_recite, FOLDER ";name=...,type=file;>x;.", "out", "."));
    assert_prints("find . | sort", ".\n./out\n./out/...\n");
}

static void ignores_the_name_that_the_sender_gives_the_top(G_GNUC_UNUSED void **state)
{
    shell("mkdir out");
    assert_true(receive(peer_recite, "type=file,name=../escaped;>x", "out", "asked"));
    assert_prints("find . -type f", "./out/asked\n");
}

static void writes_through_no_link(G_GNUC_UNUSED void **state)
{
    shell("mkdir out other; echo mine >other/f; ln -s ../other/f out/soft; ln other/f out/hard");
    assert_false(receive(peer_recite,
                         FOLDER ";type=symlink,name=d,target=../other;" FOLDER
                                ",name=d;type=file,name=f;>theirs;.;.",
                         "out", "."));
    assert_contains(fault.text, "over the file or link out/./d");
    assert_true(receive(peer_recite,
                        FOLDER ";type=file,name=soft;>theirs;type=file,name=hard;>theirs;.", "out",
                        "."));
    assert_prints("cat other/* out/soft out/hard", "mine\ntheirstheirs");
}

static void refuses_a_link_as_the_top_or_the_destination(G_GNUC_UNUSED void **state)
{
    shell("mkdir other; ln -s other planted");
    assert_false(receive(peer_recite, "type=symlink,target=other", "out", "x"));
    assert_false(receive(peer_recite, "type=file;>x", "planted", "f"));
    assert_contains(fault.text, "planted is a link");
    assert_prints("ls . other", ".:\nother\nplanted\n\nother:\n");
    assert_true(receive(peer_recite, "type=file;>x", "planted/", "f"));
    assert_prints("cat other/f", "x");
}

static void leaves_a_folder_that_was_there_its_mode(G_GNUC_UNUSED void **state)
{
    shell("mkdir -m 700 out");
    assert_true(receive(peer_recite, "type=directory,mode=511;.", "out", "."));
    assert_prints("stat -c %a out", "700\n");
}

static void keeps_the_old_file_when_the_sender_breaks_off(G_GNUC_UNUSED void **state)
{
    shell("mkdir out; echo old >out/f");
    assert_false(receive(peer_recite, "type=file", "out", "f"));
    assert_int_equal(fault.flow, TV_FLOW_CLOSED);
    assert_false(receive(peer_recite, "type=file;type=file", "out", "g"));
    assert_contains(fault.text, "out of order");
    assert_prints("ls -A out; cat out/f", "f\nold\n");
}

static bool receive_nested(int depth)
{
    g_autoptr(GString) script = g_string_new(NULL);
    for (int i = 0; i < 2 * depth; i++)
        g_string_append(script, i < depth ? FOLDER ",name=d;" : ".;");
    return receive(peer_recite, script->str, "out", ".");
}

static void limits_depth(G_GNUC_UNUSED void **state)
{
    assert_true(receive_nested(TV_TREE_DEPTH_MAX));
    assert_false(receive_nested(TV_TREE_DEPTH_MAX + 1));
    assert_contains(fault.text, "too deep");
}

static void no_sequence_of_entries_changes_anything_outside(G_GNUC_UNUSED void **state)
{
    static const char *const NAMES[] = {"a", "a", "a", "b", "b", "f", "f", "..", "a/f", "../f"};
    static const char *const KINDS[] = {
        "type=file,mode=511;>theirs",   "type=directory,mode=511",
        "type=directory,mode=448",      "type=symlink,target=..",
        "type=symlink,target=../f",     "type=symlink,target=../other",
        "type=symlink,target=../../f",  "type=symlink,target=../../other",
        "type=symlink,target=../fresh", "type=other;.",
    };
    shell("mkdir other out; echo mine >f; echo mine >other/f");
    g_autofree char *before = shell_output(OUTSIDE);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int completed = 0;
    for (int round = 0; round < 400; round++) {
        if (round % 4 == 0)
            tv_path_remove("out");
        g_autoptr(GString) script = g_string_new(FOLDER);
        for (int left = g_rand_int_range(random, 1, 7); left > 0; left--) {
            g_string_append_printf(script, ";name=%s", NAMES[g_rand_int_range(random, 0, 10)]);
            g_string_append_printf(script, ",%s", KINDS[g_rand_int_range(random, 0, 10)]);
        }
        completed += receive(peer_recite, g_string_append(script, ";.;.;.;.")->str, "out", ".");
    }
    assert_in_range(completed, 40, 360);
    assert_prints(OUTSIDE, before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(keeps_bytes_types_modes_times_and_links),
        scratch_test(goes_into_a_folder_or_takes_a_new_name),
        cmocka_unit_test(names_a_copy_after_its_source),
        scratch_test(reports_what_it_does_not_keep),
        scratch_test(refuses_names_that_lead_out),
        scratch_test(ignores_the_name_that_the_sender_gives_the_top),
        scratch_test(writes_through_no_link),
        scratch_test(refuses_a_link_as_the_top_or_the_destination),
        scratch_test(leaves_a_folder_that_was_there_its_mode),
        scratch_test(keeps_the_old_file_when_the_sender_breaks_off),
        scratch_test(limits_depth),
        scratch_test(no_sequence_of_entries_changes_anything_outside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
