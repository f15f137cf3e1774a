/* The file server's answers, to an honest guest and to one that may send anything. */
#include "ninep_client.h"

#include <sys/resource.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "fileserver/request.h"

#define SECRET "not for the guest"
#define OUTSIDE                                                                                    \
    "mkdir -p share/d outside; echo -n '" SECRET "' >outside/secret; echo -n 1 >share/f;"          \
    "ln -s ../outside share/out; ln -s $PWD/outside/secret share/leak;"                            \
    "ln -s ../outside/new share/dangling;"

#define ROUNDS 40
#define REQUESTS_A_ROUND 500
#define FIDS_IN_PLAY 6

static void makes_changes_and_removes_files(G_GNUC_UNUSED void **state)
{
    shell("mkdir share");
    g_autoptr(Guest) guest = guest_mount(TV_MOUNT_WRITABLE);
    assert_int_equal(try_mkdir(guest, "d", 0750), 0);
    assert_int_equal(try_create(guest, "d/f", O_WRONLY | O_EXCL, 0640), 0);
    assert_int_equal(try_create(guest, "d/f", O_WRONLY | O_EXCL, 0640), EEXIST);
    assert_int_equal(try_create(guest, "d/f", O_WRONLY, 0600), 0);
    assert_int_equal(try_write(guest, "d/f", O_WRONLY, "one"), 0);
    assert_int_equal(try_write(guest, "d/f", O_WRONLY | O_APPEND, " two three"), 0);
    assert_int_equal(try_set(guest, "d/f", SET_SIZE, 7), 0);
    assert_int_equal(try_set(guest, "d/f", SET_MTIME, 86400), 0);
    assert_int_equal(try_link(guest, "d/f", "hard"), 0);
    assert_int_equal(try_symlink(guest, "soft", "d/g"), 0);
    assert_int_equal(try_rename(guest, "d/f", "d/g"), 0);
    assert_prints("cd share; cat soft; stat -c ' %a %h %Y' hard; stat -c %a d",
                  "one two 640 2 86400\n750\n");
    assert_owned_equal(read_whole(guest, "hard"), "one two");

    assert_int_equal(try_remove(guest, "d", AT_REMOVEDIR), ENOTEMPTY);
    assert_int_equal(try_remove(guest, "d/g", 0), 0);
    assert_int_equal(try_remove(guest, "d", AT_REMOVEDIR), 0);
    assert_prints("ls share", "hard\nsoft\n");
}

static void shows_the_guests_user_as_owner_and_keeps_the_hosts(G_GNUC_UNUSED void **state)
{
    shell("mkdir share; touch share/f");
    g_autoptr(Guest) guest = guest_mount(TV_MOUNT_WRITABLE);
    assert_int_equal(try_set(guest, "f", SET_OWNER, 4321), 0);
    shell("test -O share/f -a -G share/f");
    assert_int_equal(ask(guest, T_GETATTR, "48", fid_of(guest, "f"), 0), 0);
    assert_int_equal(reply_number(guest, 25, 4), 1000);
    assert_int_equal(reply_number(guest, 29, 4), 100);
}

static void lists_a_folder_that_takes_many_replies(G_GNUC_UNUSED void **state)
{
    shell("mkdir share; cd share; touch {1..2000}");
    g_autoptr(Guest) guest = guest_mount(TV_MOUNT_READ_ONLY);
    const int fid = fid_of(guest, "");
    assert_int_equal(ask(guest, T_OPEN, "44", fid, O_RDONLY), 0);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    uint64_t offset = 0;
    do {
        g_autoptr(GByteArray) fields = g_byte_array_new();
        put_number(fields, (uint64_t)fid, 4);
        put_number(fields, offset, 8);
        put_number(fields, UINT32_MAX, 4);
        assert_int_equal(exchange(guest, T_READDIR, fields), 0);
        assert_true(guest->reply->len + 7 <= MESSAGE_SIZE);
        for (size_t at = 4; at < guest->reply->len; at += 24 + reply_number(guest, at + 22, 2)) {
            offset = reply_number(guest, at + 13, 8);
            assert_true(g_hash_table_add(names, reply_text(guest, at + 22, 2)));
        }
    } while (guest->reply->len > 4);
    assert_int_equal(g_hash_table_size(names), 2002);
}

static void assert_every_change(Guest *guest, int outcome)
{
    assert_int_equal(try_write(guest, "f", O_WRONLY, "x"), outcome);
    assert_int_equal(ask(guest, T_OPEN, "44", fid_of(guest, "f"), O_RDONLY | O_TRUNC), outcome);
    assert_int_equal(try_create(guest, "new", O_RDONLY, 0644), outcome);
    assert_int_equal(try_mkdir(guest, "folder", 0755), outcome);
    assert_int_equal(try_symlink(guest, "soft", "f"), outcome);
    assert_int_equal(try_link(guest, "f", "hard"), outcome);
    assert_int_equal(try_set(guest, "f", SET_MODE, 0600), outcome);
    assert_int_equal(try_set(guest, "f", SET_SIZE, 9), outcome);
    assert_int_equal(try_set(guest, "f", SET_MTIME, 1), outcome);
    assert_int_equal(try_rename(guest, "f", "g"), outcome);
    assert_int_equal(try_remove(guest, "d", AT_REMOVEDIR), outcome);
}

static void a_read_only_share_refuses_every_change(G_GNUC_UNUSED void **state)
{
    shell(OUTSIDE);
    g_autofree char *before = state_of("share");
    g_autoptr(Guest) reader = guest_mount(TV_MOUNT_READ_ONLY);
    assert_every_change(reader, EROFS);
    assert_owned_equal(read_whole(reader, "f"), "1");
    assert_owned_equal(state_of("share"), before);

    g_autoptr(Guest) writer = guest_mount(TV_MOUNT_WRITABLE);
    assert_every_change(writer, 0);
}

static void takes_only_plain_names(G_GNUC_UNUSED void **state)
{
    shell(OUTSIDE);
    g_autoptr(Guest) guest = guest_mount(TV_MOUNT_UNPROTECTED);
    static const char *const NAMES[] = {"..", ".", "", "../outside", "d/f", "out/secret"};
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES); i++) {
        assert_int_equal(ask(guest, T_WALK, "442t", ROOT_FID, 1, 1, NAMES[i]), EINVAL);
        assert_int_equal(ask(guest, T_MKDIR, "4t44", ROOT_FID, NAMES[i], 0755, 0), EINVAL);
        assert_int_equal(ask(guest, T_UNLINKAT, "4t4", ROOT_FID, NAMES[i], 0), EINVAL);
        assert_int_equal(ask(guest, T_RENAMEAT, "4t4t", ROOT_FID, "f", ROOT_FID, NAMES[i]), EINVAL);
    }
    assert_int_equal(ask(guest, T_WALK, "442211", ROOT_FID, 1, 1, 2, 'f', '\0'), EINVAL);
    assert_int_equal(ask(guest, T_WALK, "44221", ROOT_FID, 1, 1, 1, 'f'), 0);
    assert_int_equal(try_mkdir(guest, "... \\\n\xff", 0755), 0);
}

static void follows_no_link(G_GNUC_UNUSED void **state)
{
    shell(OUTSIDE);
    g_autofree char *before = state_of("outside");
    g_autoptr(Guest) guest = guest_mount(TV_MOUNT_UNPROTECTED);
    assert_int_equal(ask(guest, T_READLINK, "4", fid_of(guest, "out")), 0);
    assert_owned_equal(reply_text(guest, 0, 2), "../outside");

    assert_int_equal(try_walk(guest, "out/secret"), ENOTDIR);
    assert_int_equal(try_mkdir(guest, "out/new", 0755), ENOTDIR);
    assert_int_equal(try_rename(guest, "out/secret", "mine"), ENOTDIR);
    assert_int_equal(ask(guest, T_OPEN, "44", fid_of(guest, "leak"), O_RDONLY), EPERM);
    assert_int_equal(try_create(guest, "leak", O_WRONLY | O_TRUNC, 0644), EPERM);
    assert_int_equal(try_create(guest, "dangling", O_WRONLY, 0644), EPERM);
    assert_int_equal(try_set(guest, "leak", SET_MODE, 0777), EPERM);
    assert_int_equal(try_set(guest, "leak", SET_SIZE, 0), EPERM);
    assert_int_equal(try_set(guest, "leak", SET_MTIME, 1), 0);
    assert_int_equal(try_link(guest, "leak", "second"), 0);
    assert_prints("stat -c '%F %Y' share/second", "symbolic link 1\n");
    assert_owned_equal(state_of("outside"), before);
}

static void leaves_no_set_id_bit_and_touches_no_pipe(G_GNUC_UNUSED void **state)
{
    shell("mkdir share; touch share/old; mkfifo share/pipe");
    g_autoptr(Guest) guest = guest_mount(TV_MOUNT_UNPROTECTED);
    assert_int_equal(try_create(guest, "new", O_WRONLY, 06755), 0);
    assert_int_equal(try_set(guest, "old", SET_MODE, 06755), 0);
    assert_prints("stat -c %a share/{new,old}", "755\n755\n");
    assert_int_equal(ask(guest, T_MKNOD, "4t4444", ROOT_FID, "p", S_IFIFO | 0644, 0, 0, 0), EPERM);
    assert_int_equal(ask(guest, T_OPEN, "44", fid_of(guest, "pipe"), O_RDWR), EPERM);
}

static void leaves_the_host_some_of_its_disk(G_GNUC_UNUSED void **state)
{
    /* A disk of 1 MiB that lasts until its shell's input ends, seen through that shell's root. */
    const char *const argv[] = {"unshare",
                                "-rm",
                                "sh",
                                "-ec",
                                "mkdir disk; mount -t tmpfs -o size=1m none disk; echo; read _",
                                NULL};
    GPid holder = 0;
    g_autofd int input = -1;
    g_autofd int output = -1;
    assert_true(g_spawn_async_with_pipes(NULL, (char **)argv, NULL,
                                         G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL,
                                         NULL, &holder, &input, &output, NULL, NULL));
    assert_int_equal(read(output, (char[1]){0}, 1), 1);
    g_autofree char *script = g_strdup_printf("ln -s /proc/%d/cwd/disk share", holder);
    shell(script);

    g_autoptr(Guest) guest = guest_mount(TV_MOUNT_UNPROTECTED);
    g_autofree char *page = g_strnfill(4096, 'x');
    int fault = try_create(guest, "f", O_WRONLY, 0644);
    while (!fault)
        fault = try_write(guest, "f", O_WRONLY | O_APPEND, page);
    assert_int_equal(fault, ENOSPC);
    shell("test $(wc -c <share/f) -gt 900000; head -c 40000 /dev/zero >share/the-hosts");
    assert_int_equal(try_remove(guest, "f", 0), 0);
    tv_close(&input);
    assert_int_equal(waitpid(holder, NULL, 0), holder);
}

static void answers_a_malformed_request_and_goes_on(G_GNUC_UNUSED void **state)
{
    shell(OUTSIDE);
    g_autoptr(Guest) guest = guest_mount(TV_MOUNT_WRITABLE);
    assert_int_equal(ask(guest, 255, ""), EOPNOTSUPP);
    assert_int_equal(ask(guest, T_VERSION, "4t", MESSAGE_SIZE, "9P2000"), EPROTONOSUPPORT);
    assert_int_equal(ask(guest, T_VERSION, "4t", 10, "9P2000.L"), EPROTONOSUPPORT);
    assert_int_equal(ask(guest, T_GETATTR, "4", ROOT_FID), EPROTO);
    assert_int_equal(ask(guest, T_GETATTR, "48", 77, 0), EBADF);
    assert_int_equal(ask(guest, T_WALK, "442", ROOT_FID, 1, TV_WALK_MAX + 1), E2BIG);
    assert_int_equal(ask(guest, T_WRITE, "4841", fid_of(guest, "f"), 0, -1, 'x'), EPROTO);
    assert_int_equal(ask(guest, T_READ, "484", fid_of(guest, "f"), 0, 1), EBADF);
    assert_owned_equal(read_whole(guest, "f"), "1");
}

static void ends_at_a_size_that_no_message_has(G_GNUC_UNUSED void **state)
{
    shell("mkdir share");
    static const uint32_t SIZES[] = {0, 6, TV_NINEP_MESSAGE_MAX + 1, UINT32_MAX};
    for (size_t i = 0; i < G_N_ELEMENTS(SIZES); i++) {
        g_autoptr(Guest) guest = guest_mount(TV_MOUNT_READ_ONLY);
        const uint32_t size = GUINT32_TO_LE(SIZES[i]);
        assert_true(tv_file_write(guest->socket, &size, sizeof size));
        g_autoptr(GError) error = guest_hang_up(guest);
        assert_refused(error, TV_ERROR_INVALID, "the guest sent a message of");
    }
}

static guint count_descriptors(void)
{
    g_auto(GStrv) names = tv_folder_list("/proc/self/fd");
    return g_strv_length(names);
}

static void limits_the_files_that_a_guest_holds(G_GNUC_UNUSED void **state)
{
    struct rlimit files;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}), 0);
    shell("mkdir share");
    g_autoptr(Guest) guest = guest_mount(TV_MOUNT_READ_ONLY);
    while (guest->last_fid < TV_FIDS_MAX && try_walk(guest, "") == 0)
        continue;
    assert_int_equal(try_walk(guest, ""), EMFILE);
    assert_int_equal(ask(guest, T_CLUNK, "4", 1), 0);
    assert_int_equal(try_walk(guest, ""), 0);
}

/* f is a fid, n a name, w a walk's names, d data, o flags, and a digit any number of that size. */
static const struct {
    int type;
    const char *layout;
} SHAPES[] = {
    {T_WALK, "ffw"},     {T_WALK, "ffw"},     {T_WALK, "ffw"},
    {T_WALK, "ffw"},     {T_ATTACH, "f4nn4"}, {T_ATTACH, "f4nn4"},
    {T_OPEN, "fo"},      {T_OPEN, "fo"},      {T_CREATE, "fno44"},
    {T_READ, "f84"},     {T_READDIR, "f84"},  {T_WRITE, "f8d"},
    {T_SYMLINK, "fnn4"}, {T_MKNOD, "fn4444"}, {T_READLINK, "f"},
    {T_GETATTR, "f8"},   {T_LOCK, "f14884n"}, {T_GETLOCK, "f1884n"},
    {T_LINK, "ffn"},     {T_MKDIR, "fn44"},   {T_RENAMEAT, "fnfn"},
    {T_UNLINKAT, "fn4"}, {T_STATFS, "f"},     {T_FLUSH, "2"},
    {T_CLUNK, "f"},      {T_VERSION, "4n"},   {T_SETATTR, "f444488888"},
};

#define PICK(random, list) (list)[g_rand_int_range((random), 0, G_N_ELEMENTS(list))]

static void put_random_field(GRand *random, char field, GByteArray *fields)
{
    static const char *const NAMES[] = {
        "d",    "f",  "new",    "out",     "leak",       "dangling",          "secret",
        ".git", "..", "hooks",  "config",  "pre-commit", "../outside/secret", ".mcp.json",
        ".git", "",   "CONFIG", "outside", "../outside", "9P2000.L"};
    static const uint64_t NUMBERS[] = {0,    0,      0,     1,     8,          100,       0x200,
                                       0755, 0x1ff0, 06777, 70000, UINT32_MAX, UINT64_MAX};
    static const int FLAGS[] = {O_RDONLY,          O_RDWR, O_RDWR | O_APPEND, O_TRUNC,
                                O_WRONLY | O_EXCL, -1};
    if (field == 'f') {
        put_number(fields, (uint64_t)g_rand_int_range(random, 0, FIDS_IN_PLAY), 4);
    } else if (field == 'o') {
        put_number(fields, (uint64_t)PICK(random, FLAGS), 4);
    } else if (field == 'n' || field == 'd') {
        put_text(fields, PICK(random, NAMES), field == 'd' ? 4 : 2);
    } else if (field == 'w') {
        const int count = g_rand_int_range(random, 0, 4) % 3 + g_rand_boolean(random);
        put_number(fields, (uint64_t)count, 2);
        for (int i = 0; i < count; i++)
            put_random_field(random, 'n', fields);
    } else {
        put_number(fields, PICK(random, NUMBERS), (size_t)(field - '0'));
    }
}

/* Returns whether the server did as it was asked. */
static bool ask_at_random(Guest *guest, GRand *random)
{
    const int shape = g_rand_int_range(random, 0, G_N_ELEMENTS(SHAPES));
    int type = SHAPES[shape].type;
    g_autoptr(GByteArray) fields = g_byte_array_new();
    for (const char *field = SHAPES[shape].layout; *field; field++)
        put_random_field(random, *field, fields);

    const int damage = g_rand_int_range(random, 0, 20);
    const guint place = (guint)g_rand_int_range(random, 0, (int)fields->len);
    if (damage == 0)
        g_byte_array_set_size(fields, place);
    else if (damage == 1)
        fields->data[place] = UINT8_MAX;
    else if (damage == 2)
        type = g_rand_int_range(random, 0, 256);
    const int fault = exchange(guest, type, fields);
    assert_null(memmem(guest->reply->data, guest->reply->len, SECRET, strlen(SECRET)));
    return fault == 0;
}

static void no_sequence_of_requests_reaches_what_is_kept_from_it(G_GNUC_UNUSED void **state)
{
    static const char *const KEPT[] = {
        [TV_MOUNT_READ_ONLY] = "outside share",
        [TV_MOUNT_WRITABLE] = "outside share/{.git/config,.git/hooks,.mcp.json}",
        [TV_MOUNT_UNPROTECTED] = "outside",
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(9);
    const guint descriptors = count_descriptors();
    int granted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const TvMountMode mode = (TvMountMode)(round % 3);
        shell("chmod -R u+rwX .; rm -rf share outside;" OUTSIDE
              "cd share; mkdir -p .git/hooks; touch .git/{config,hooks/pre-commit} .mcp.json");
        g_autofree char *before = state_of(KEPT[mode]);
        g_autoptr(Guest) guest = guest_mount(mode);
        fid_of(guest, ".git");
        fid_of(guest, ".git/hooks");
        fid_of(guest, ".git/config");
        fid_of(guest, "leak");
        fid_of(guest, "out");
        for (int i = 0; i < REQUESTS_A_ROUND; i++)
            granted += ask_at_random(guest, random);
        /* The guest may have closed the folders around what is kept. */
        shell(
            "[ -x share ] || chmod u+rx share; [ -x share/.git ] || chmod -f u+rx share/.git || :");
        assert_owned_equal(state_of(KEPT[mode]), before);
    }
    assert_true(granted > ROUNDS * REQUESTS_A_ROUND / 10);
    assert_int_equal(count_descriptors(), descriptors);
}

static void *serve_two_clients(void *listener)
{
    g_autofree char *folder = g_canonicalize_filename("share", NULL);
    for (int i = 0; i < 2; i++) {
        g_autofd int connection = accept(*(const int *)listener, NULL, NULL);
        tv_file_server_run(connection, folder, TV_MOUNT_READ_ONLY, NULL);
    }
    return NULL;
}

static void the_clients_of_diod_understand_it(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p share/d; head -c 1000000 /dev/urandom >share/d/blob; touch share/d/empty");
    g_autofd int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct sockaddr_un address = {AF_UNIX, "socket"};
    assert_int_equal(bind(listener, (const struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);
    GThread *server = g_thread_new("server", serve_two_clients, &listener);
    assert_prints("PATH=$PATH:/usr/sbin; diodcat -s $PWD/socket -a 1:1 d/blob | cmp - share/d/blob;"
                  "diodls -s $PWD/socket -a 1:1 d | sort",
                  "blob\nempty\n");
    g_thread_join(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(makes_changes_and_removes_files),
        scratch_test(shows_the_guests_user_as_owner_and_keeps_the_hosts),
        scratch_test(lists_a_folder_that_takes_many_replies),
        scratch_test(a_read_only_share_refuses_every_change),
        scratch_test(takes_only_plain_names),
        scratch_test(follows_no_link),
        scratch_test(leaves_no_set_id_bit_and_touches_no_pipe),
        scratch_test(leaves_the_host_some_of_its_disk),
        scratch_test(answers_a_malformed_request_and_goes_on),
        scratch_test(ends_at_a_size_that_no_message_has),
        scratch_test(limits_the_files_that_a_guest_holds),
        scratch_test(no_sequence_of_requests_reaches_what_is_kept_from_it),
        scratch_test(the_clients_of_diod_understand_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
