/* The tree that layers make, by the OCI rules and beside umoci, and the layers that are refused. */
#include "layer_stack.h"

#include "image/layer.h"

#include <signal.h>

#define TEN "0123456789"
#define LONG TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN

static void assert_flattens(const char *layers, const char *expected)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *listing = flatten(layers, &error);
    assert_string_equal(listing ? listing : error->message, expected);
}

static void assert_both_make(const char *layers, const char *expected)
{
    assert_flattens(layers, expected);
    assert_owned_equal(unpack_with_umoci(), expected);
}

static void assert_layers_refused(const char *layers, TvErrorCode code, const char *reason)
{
    g_autoptr(GError) error = NULL;
    assert_null(flatten(layers, &error));
    assert_refused(error, code, reason);
}

static void whiteouts_hide_what_lies_below(G_GNUC_UNUSED void **state)
{
    assert_both_make("a=1 b=2 d/ d/x=3 d/e/ d/e/y=4 | .wh.a .wh.d .wh.absent", "b=2");
    assert_both_make("d/ d/x=1 | .wh.d | d/ d/y=2", "d/ d/y=2");
    assert_both_make("d/ d/x=1 l->d | .wh.l", "d/ d/x=1");
    assert_both_make("a=1 | a=2 .wh.a b=3 .wh.b", "a=2 b=3");
    assert_both_make("d/ d/x=1 | .wh.d d/ d/y=2", "d/ d/y=2");
}

static void an_opaque_folder_keeps_only_its_own_layer(G_GNUC_UNUSED void **state)
{
    assert_both_make("d/ d/old=1 d/e/ d/e/old=2 k=3 | d/ d/.wh..wh..opq d/new=4", "d/ d/new=4 k=3");
    assert_both_make("d/ d/old=1 d/e/ d/e/old=2 | d/ d/e/ d/e/new=3 d/.wh..wh..opq",
                     "d/ d/e/ d/e/new=3");
    assert_both_make("a=1 d/ d/x=2 | .wh..wh..opq b=3", "b=3");
}

static void a_whiteout_may_be_stored_as_a_hard_link(G_GNUC_UNUSED void **state)
{
    assert_both_make("a=1 b=2 c=3 d=>c | .wh.a .wh.b=>.wh.a", "c=3 d=>c");
    assert_both_make("a=1 | empty .wh.a=>empty", "empty");
    assert_flattens("a=1 | .wh.a empty=>.wh.a", "empty");
}

static void hard_links_share_what_their_target_held_then(G_GNUC_UNUSED void **state)
{
    assert_both_make("a=1@755 b=>a c=>b | d=>/a", "a=1@755 b=>a c=>a d=>a");
    assert_both_make("a=1 b=>a c=>a | a=2", "a=2 b=1 c=>b");
    assert_both_make("z=1 b=>z | .wh.z", "b=1");
    assert_both_make("a b=>a l->a m=>l", "a b=>a l->a m=>l");
}

/* umoci refuses these. */
static void a_hard_link_may_come_before_its_target(G_GNUC_UNUSED void **state)
{
    assert_flattens("a=>d/z b=>a d/z=1@600", "a=1@600 b=>a d/ d/z=>a");
    assert_flattens("a=>b b=>c c=1", "a=1 b=>a c=>a");
}

static void links_lead_no_further_than_the_root(G_GNUC_UNUSED void **state)
{
    assert_both_make("usr/ usr/bin/ bin->usr/bin | bin/sh=1",
                     "bin->usr/bin usr/ usr/bin/ usr/bin/sh=1");
    assert_both_make("run/ var/ var/run->/run | var/run/x=1", "run/ run/x=1 var/ var/run->/run");
    assert_both_make("up->../../.. up/x=1", "up->../../.. x=1");
    assert_both_make("l->a/b l/x=1", "a/ a/b/ a/b/x=1 l->a/b");
    assert_both_make("d/ d/x=1 d/y=2 l->/d | l/.wh.x h=>l/y", "d/ d/y=2 h=>d/y l->/d");
    assert_both_make("/abs=1 ./dot=2 ./d//./x=3", "abs=1 d/ d/x=3 dot=2");
}

static void a_link_to_a_folder_of_the_host_leaves_that_alone(void **state)
{
    shell("mkdir host; echo -n mine >host/kept");
    g_autofree char *layers =
        g_strdup_printf("out->%s/host | out/new=1 out/.wh.kept", (const char *)*state);
    g_autofree char *listing = flatten(layers, NULL);
    assert_contains(listing, "/host/new=1");
    assert_owned_equal(list_tree("host"), "kept=mine");

    g_autofree char *theft = g_strdup_printf("loot=>%s/host/kept", (const char *)*state);
    assert_layers_refused(theft, TV_ERROR_INVALID, "which the image does not hold");
}

static void an_entry_replaces_one_of_another_type(G_GNUC_UNUSED void **state)
{
    assert_both_make("a/ a/x=1 b=2 c/ c/y=3 l->c | a=4 b/ l/ l/z=5", "a=4 b/ c/ c/y=3 l/ l/z=5");
    assert_both_make("t=1 l->t | l=2", "l=2 t=1");
    assert_both_make("d/@700 d/x=1 | d/@1777", "d/@1777 d/x=1");
    assert_both_make("d/@700 | d/x=1@4755", "d/@700 d/x=1@4755");
    assert_both_make("a=1 a=2 | | b=3", "a=2 b=3");
}

static void names_keep_their_bytes(G_GNUC_UNUSED void **state)
{
    assert_both_make(LONG "/" LONG "=1 h=>" LONG "/" LONG " l->./" LONG "//" LONG "/",
                     LONG "/ " LONG "/" LONG "=1 h=>" LONG "/" LONG " l->./" LONG "//" LONG "/");
    assert_both_make("a\\b=1 caf\xC3\xA9=2 caf\xE9=3 new\nline=4 x..y=5",
                     "a\\b=1 caf\xC3\xA9=2 caf\xE9=3 new\nline=4 x..y=5");
}

static void reads_what_gnu_tar_writes(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p t/" LONG "; cd t; echo -n 1 >" LONG "/" LONG ";"
          "truncate -s 3M holes; echo end >>holes; truncate -s 5M holes; cd ..;"
          "tar -cSz --format=gnu -f a.tar -C t .; tar -cS --zstd --format=pax -f b.tar -C t .");
    for (const char *const *name = (const char *[]){"a.tar", "b.tar", NULL}; *name; name++) {
        assert_owned_equal(flatten_files(NULL, (char *[]){(char *)*name, NULL}, NULL),
                           LONG "/ " LONG "/" LONG "=1 holes");
        shell("cmp t/holes ours/holes");
    }
}

static void write_attributes(const char *path)
{
    struct archive *tar = layer_begin(path);
    const struct {
        const char *path;
        mode_t mode;
    } entries[] = {
        {"file", AE_IFREG | 02750}, {"null", AE_IFCHR | 0666}, {"pipe", AE_IFIFO | 0600}};
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, entries[i].path);
        archive_entry_set_mode(entry, entries[i].mode);
        archive_entry_set_uid(entry, 3000000);
        archive_entry_set_gid(entry, 42);
        archive_entry_set_mtime(entry, 86400, 0);
        archive_entry_set_size(entry, 0);
        archive_entry_set_rdevmajor(entry, 1);
        archive_entry_set_rdevminor(entry, 3);
        if (i == 0) {
            archive_entry_xattr_add_entry(entry, "security.capability", "cap", 3);
            archive_entry_xattr_add_entry(entry, "trusted.overlay.redirect", "/etc", 4);
            archive_entry_xattr_add_entry(entry, "user.note", "hi", 2);
        }
        assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
        archive_entry_free(entry);
    }
    archive_write_free(tar);
}

static void assert_attributes(void)
{
    assert_prints("sqfs2tar root.squashfs | tar -tv --utc --numeric-owner | xargs -L1;"
                  "rdsquashfs -x file root.squashfs | sort",
                  "-rwxr-s--- 3000000/42 0 1970-01-02 00:00 file\n"
                  "crw-rw-rw- 3000000/42 1,3 1970-01-02 00:00 null\n"
                  "prw------- 3000000/42 0 1970-01-02 00:00 pipe\n"
                  "security.capability=cap\nuser.note=hi\n");
}

static void keeps_owners_devices_and_capabilities_with_no_privilege(G_GNUC_UNUSED void **state)
{
    write_attributes("a.tar");
    assert_true(tv_flatten(NULL, (const char *[]){"a.tar", NULL}, "root.squashfs", NULL));
    assert_attributes();
    assert_int_equal(rename("root.squashfs", "base"), 0);
    assert_true(tv_flatten("base", (const char *[]){NULL}, "root.squashfs", NULL));
    assert_attributes();
}

static void a_flattened_image_serves_as_the_lowest_layer(G_GNUC_UNUSED void **state)
{
#define LOWER "a=1 b=>a d/@700 d/x=2 d/" LONG "=3 gone=4 k->/d/x l->d m->../d/. z=>d/" LONG
#define UPPER ".wh.gone l/y=5 c=>b"
    g_autofree char *at_once = flatten(LOWER " | " UPPER, NULL);
    assert_non_null(at_once);
    shell("mv root.squashfs at-once");
    g_free(flatten(LOWER, NULL));
    shell("mv root.squashfs base");
    g_auto(GStrv) upper = write_layers(UPPER);
    assert_owned_equal(flatten_files("base", upper, NULL), at_once);
}

static void the_same_layers_make_the_same_bytes(G_GNUC_UNUSED void **state)
{
    g_free(flatten("d/x=1 l->d h=>d/x | y=2", NULL));
    shell("mv root.squashfs first; gzip layer-00.tar; sleep 1");
    g_free(flatten_files(
        NULL, (char *[]){(char[]){"layer-00.tar.gz"}, (char[]){"layer-01.tar"}, NULL}, NULL));
    shell("cmp first root.squashfs");
}

static void append_path(GRand *random, GString *text, int depth_min)
{
    for (int depth = g_rand_int_range(random, depth_min, 3); depth > 0; depth--)
        g_string_append_printf(text, "%c/", 'a' + g_rand_int_range(random, 0, 3));
}

/* Folders and links to them are named a to c, and files x to z, so most stacks can be unpacked. */
static void append_entry(GRand *random, GString *text, bool whiteout)
{
    static const char *const HIDDEN[] = {"a", "b", "c", "x", "y", "z", ".wh..opq"};
    append_path(random, text, whiteout ? 0 : 1);
    const int kind = g_rand_int_range(random, 0, 8);
    if (whiteout) {
        g_string_append_printf(text, ".wh.%s", HIDDEN[g_rand_int_range(random, 0, 7)]);
    } else if (kind == 0) {
        g_string_append(text, g_rand_boolean(random) ? "@750" : "");
    } else if (kind == 1) {
        g_string_append(text, g_rand_boolean(random) ? "c->/" : "c->../");
        g_string_append_c(text, g_rand_boolean(random) ? 'a' : 'b');
    } else {
        g_string_append_printf(text, "%c=%zu", 'x' + kind % 3, text->len);
    }
    if (!whiteout && kind == 2) {
        const char *name = strrchr(text->str, ' ') + 1;
        g_autofree char *target = g_strndup(name, strcspn(name, "="));
        g_string_append_printf(text, " y=>%s", target);
    }
}

static void agrees_with_umoci_on_random_layers(G_GNUC_UNUSED void **state)
{
    enum {
        STACKS = 25
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int compared = 0;
    for (int stack = 0; stack < STACKS; stack++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (int entry = 0; entry < 36; entry++) {
            g_string_append(text, entry && entry % 12 == 0 ? " | " : " ");
            append_entry(random, text, entry % 12 < 3);
        }
        g_autofree char *ours = flatten(text->str, NULL);
        g_autofree char *theirs = unpack_with_umoci();
        if (theirs && g_strcmp0(ours, theirs) != 0)
            fail_msg("%s\nmakes %s\nbut for umoci %s", text->str, ours ? ours : "an error", theirs);
        compared += theirs != NULL;
    }
    assert_in_range(compared, STACKS * 3 / 4, STACKS);
}

static void refuses_names_that_lead_out_or_nowhere(G_GNUC_UNUSED void **state)
{
    static const char *const CASES[][2] = {
        {"a=1 | ../x=1", "layer 2 of 2: ../x: a name with .. could lead out"},
        {"a/../../x=1", "a name with .."},
        {"d/ d/../.wh.x", "a name with .."},
        {"h=>../../etc/passwd", "a name with .."},
        {"h=>absent", "leads to absent, which the image does not hold"},
        {"a=>b b=>a", "which the image does not hold"},
        {"d/ h=>d", "leads to a folder"},
        {"a->b b->a a/x=1", "a loop of links"},
        {"f=1 f/x=2", "no folder"},
        {".wh.d/x=1", "beneath a whiteout"},
        {".->/", "the root must be a folder"},
        {LONG LONG "=1", "longer than Linux allows"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        assert_layers_refused(CASES[i][0], TV_ERROR_INVALID, CASES[i][1]);
    assert_flattens("d/ d/x=1 | d/.wh. d/.wh.. d/.wh...", "d/ d/x=1");
}

static void assert_file_refused(const char *script, TvErrorCode code, const char *reason)
{
    shell(script);
    g_autoptr(GError) error = NULL;
    assert_false(tv_flatten(NULL, (const char *[]){"bad", NULL}, "bad.squashfs", &error));
    assert_refused(error, code, reason);
    assert_false(g_file_test("bad.squashfs", G_FILE_TEST_EXISTS));
}

static void refuses_what_is_no_whole_layer(G_GNUC_UNUSED void **state)
{
    shell("seq 100000 >file; tar -cf good file");
    assert_file_refused("head -c 100000 good >bad", TV_ERROR_INVALID, "no whole tar file");
    assert_file_refused("gzip -c good >z; head -c 50000 z >bad", TV_ERROR_INVALID, "no whole tar");
    assert_file_refused("cp file bad", TV_ERROR_INVALID, "no whole tar file");
    assert_file_refused("gzip <good | gzip >bad", TV_ERROR_INVALID, "compressed more than once");
}

static void refuses_a_bomb_before_it_writes_anything(G_GNUC_UNUSED void **state)
{
    assert_file_refused("truncate -s 1T zeros; tar -cSf bad zeros", TV_ERROR_EXHAUSTED,
                        "may unpack to 32 GiB at most");
    assert_file_refused("truncate -s 20G a b; tar -cSzf bad a b", TV_ERROR_EXHAUSTED, "32 GiB");
    assert_file_refused("{ tar -c zeros || true; } | head -c 1M | zstd >bad", TV_ERROR_EXHAUSTED,
                        "32 GiB");
}

static void bounds_the_number_of_entries(G_GNUC_UNUSED void **state)
{
    const TvInode file = {.mode = S_IFREG | 0644};
    g_autoptr(TvRootfs) rootfs = tv_rootfs_new();
    g_autoptr(GError) error = NULL;
    int added = 0;
    char name[16] = "0";
    while (added <= TV_ROOTFS_CHILDREN_MAX && tv_rootfs_add(rootfs, name, &file, NULL, &error))
        snprintf(name, sizeof name, "%d", ++added);
    assert_int_equal(added, TV_ROOTFS_CHILDREN_MAX);
    assert_refused(error, TV_ERROR_EXHAUSTED, "a folder may hold");

    while (added <= TV_ROOTFS_ENTRIES_MAX && tv_rootfs_add(rootfs, ".wh.x", &file, NULL, &error))
        added++;
    assert_refused(error, TV_ERROR_EXHAUSTED, "layers may hold 2000000 entries");
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        scratch_test(whiteouts_hide_what_lies_below),
        scratch_test(an_opaque_folder_keeps_only_its_own_layer),
        scratch_test(a_whiteout_may_be_stored_as_a_hard_link),
        scratch_test(hard_links_share_what_their_target_held_then),
        scratch_test(a_hard_link_may_come_before_its_target),
        scratch_test(links_lead_no_further_than_the_root),
        scratch_test(a_link_to_a_folder_of_the_host_leaves_that_alone),
        scratch_test(an_entry_replaces_one_of_another_type),
        scratch_test(names_keep_their_bytes),
        scratch_test(reads_what_gnu_tar_writes),
        scratch_test(keeps_owners_devices_and_capabilities_with_no_privilege),
        scratch_test(a_flattened_image_serves_as_the_lowest_layer),
        scratch_test(the_same_layers_make_the_same_bytes),
        scratch_test(agrees_with_umoci_on_random_layers),
        scratch_test(refuses_names_that_lead_out_or_nowhere),
        scratch_test(refuses_what_is_no_whole_layer),
        scratch_test(refuses_a_bomb_before_it_writes_anything),
        scratch_test(bounds_the_number_of_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
