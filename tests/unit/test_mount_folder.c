/* Which host folders may be mounted, and the life of a named volume. */
#include "tree_peer.h"

#include "fileserver/folder.h"
#include "fileserver/volume.h"

/* GLib asks for the home folder once, so all tests share one. It is also the current folder. */
static int enter_home(void **state)
{
    return enter_scratch(state) == 0 && g_setenv("HOME", *state, true) ? 0 : -1;
}

/* Why `path` is refused, or NULL. `writable` is another mount of the same sandbox, or NULL. */
static GError *refusal_beside(const char *path, TvMountMode mode, const char *writable)
{
    g_autofree char *state = g_canonicalize_filename("own/state", NULL);
    g_autofree char *cache = g_canonicalize_filename("own/cache", NULL);
    g_autofree char *config = g_canonicalize_filename("settings/toolvm.yaml", NULL);
    g_autofree char *source = g_canonicalize_filename(path, NULL);
    g_autofree char *other = writable ? g_canonicalize_filename(writable, NULL) : NULL;
    const TvMount mount = {source, (char *)"/data", mode};
    g_autoptr(GPtrArray) mounts = tv_mount_list_new();
    tv_mount_list_put(mounts, &mount);
    if (other)
        tv_mount_list_put(mounts, &(TvMount){other, (char *)"/other", TV_MOUNT_WRITABLE});

    GError *error = NULL;
    g_autofd int fd =
        tv_mount_folder_open(&mount, mounts, &(TvOwnPlaces){state, cache, config}, &error);
    assert_int_equal(fd < 0, error != NULL);
    return error;
}

static void assert_allowed(const char *path, TvMountMode mode)
{
    const GError *error = refusal_beside(path, mode, NULL);
    if (error)
        fail_msg("%s: %s", path, error->message);
}

static void assert_denied(const char *path, TvMountMode mode, const char *reason)
{
    g_autoptr(GError) error = refusal_beside(path, mode, NULL);
    assert_refused(error, TV_ERROR_DENIED, reason);
}

static void refuses_what_would_hand_over_the_host(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p project .ssh/keys own/{state/sandboxes,cache,other} settings/themes .config;"
          "ln -s . home-again; ln -s own/state state-again");
    static const char *const REFUSED[][2] = {
        {"/", "the whole host"},
        {".", "your home folder"},
        {"..", "your home folder"},
        {"home-again", "your home folder"},
        {".ssh/keys", "your SSH keys"},
        {"own", "toolvm's state"},
        {"own/state/sandboxes", "toolvm's state"},
        {"state-again", "toolvm's state"},
        {"own/cache", "toolvm's cache"},
        {"settings", "toolvm's config"},
        {".config", "toolvm's config"},
        {"/proc/self", "the host's processes"},
        {"/etc", "the host's settings"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(REFUSED); i++) {
        assert_denied(REFUSED[i][0], TV_MOUNT_READ_ONLY, REFUSED[i][1]);
        assert_denied(REFUSED[i][0], TV_MOUNT_UNPROTECTED, REFUSED[i][1]);
    }
    assert_allowed("project", TV_MOUNT_WRITABLE);
    assert_allowed("home-again/project", TV_MOUNT_WRITABLE);
    assert_allowed("own/other", TV_MOUNT_WRITABLE);
    assert_allowed("settings/themes", TV_MOUNT_WRITABLE);
}

static void refuses_a_folder_that_a_linked_config_leads_through(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p settings dotfiles between; ln -s ../dotfiles/toolvm.yaml between/link");
    assert_allowed("dotfiles", TV_MOUNT_WRITABLE);
    shell("ln -s ../between/link settings/toolvm.yaml");
    assert_denied("dotfiles", TV_MOUNT_WRITABLE, "toolvm's config");
    assert_denied("between", TV_MOUNT_WRITABLE, "toolvm's config");
    shell("rm settings/toolvm.yaml");
}

static void shares_programs_only_for_reading(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p .local/bin .config/{autostart,git,systemd/user}");
    static const char *const PATHS[] = {"/usr",        "/usr/bin",          ".local/bin",
                                        ".config/git", ".config/autostart", ".config/systemd/user"};
    for (size_t i = 0; i < G_N_ELEMENTS(PATHS); i++) {
        assert_denied(PATHS[i], TV_MOUNT_UNPROTECTED, "mount it without :rw");
        assert_allowed(PATHS[i], TV_MOUNT_READ_ONLY);
    }
}

static void a_mount_inside_what_is_protected_must_say_so(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p app/{.git/hooks,.cursor} app.git/hooks; touch app.git/config");
    static const char *const PATHS[] = {"app/.git", "app/.git/hooks", "app/.cursor", "app.git",
                                        "app.git/hooks"};
    for (size_t i = 0; i < G_N_ELEMENTS(PATHS); i++) {
        assert_denied(PATHS[i], TV_MOUNT_WRITABLE, ":rw,unprotected");
        assert_allowed(PATHS[i], TV_MOUNT_UNPROTECTED);
        assert_allowed(PATHS[i], TV_MOUNT_READ_ONLY);
    }
}

static void refuses_a_link_that_the_sandbox_could_have_made(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p work/real private; ln -s ../private work/data");
    g_autoptr(GError) error = refusal_beside("work/data", TV_MOUNT_READ_ONLY, "work");
    assert_refused(error, TV_ERROR_DENIED, "is a link that the sandbox can change");
    assert_null(refusal_beside("work/real", TV_MOUNT_READ_ONLY, "work"));
    assert_allowed("work/data", TV_MOUNT_READ_ONLY);
}

static void says_what_is_wrong_with_a_path(G_GNUC_UNUSED void **state)
{
    shell("touch file; ln -s circle circle");
    static const char *const WRONG[][2] = {
        {"missing", "no such folder"}, {"file", "use --copy"}, {"circle", "in a circle"}};
    for (size_t i = 0; i < G_N_ELEMENTS(WRONG); i++) {
        g_autoptr(GError) error = refusal_beside(WRONG[i][0], TV_MOUNT_READ_ONLY, NULL);
        assert_refused(error, TV_ERROR_INVALID, WRONG[i][1]);
    }
}

static void a_volume_lasts_until_it_is_removed(G_GNUC_UNUSED void **state)
{
    g_autoptr(GError) error = NULL;
    assert_null(tv_volume_hold("state", "cache", false, &error));
    assert_refused(error, TV_ERROR_INVALID, "mount it with :rw to make it");
    TvVolume *volume = tv_volume_hold("state", "cache", true, NULL);
    shell("mkdir kept; touch kept/file; cd state/volumes/v1/cache; ln -s $HOME/kept link;"
          "mkdir -p closed/in; chmod 0 closed/in closed");
    assert_false(tv_volume_remove("state", "cache", &error));
    assert_refused(error, TV_ERROR_CONFLICT, "a sandbox uses the volume");
    tv_volume_release(volume);

    g_auto(GStrv) names = tv_volume_names("state");
    assert_owned_equal(g_strjoinv(" ", names), "cache");
    assert_true(tv_volume_remove("state", "cache", NULL));
    assert_prints("ls -A state/volumes/v1; test -e kept/file", "");
}

static void a_volumes_name_is_never_a_path(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p state/volumes/v1 state/other");
    static const char *const NAMES[] = {"..", ".", "", "../../other"};
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(tv_volume_hold("state", NAMES[i], true, NULL));
        assert_false(tv_volume_remove("state", NAMES[i], &error));
        assert_refused(error, TV_ERROR_NOT_FOUND, "there is no volume");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_what_would_hand_over_the_host),
        cmocka_unit_test(refuses_a_folder_that_a_linked_config_leads_through),
        cmocka_unit_test(shares_programs_only_for_reading),
        cmocka_unit_test(a_mount_inside_what_is_protected_must_say_so),
        cmocka_unit_test(refuses_a_link_that_the_sandbox_could_have_made),
        cmocka_unit_test(says_what_is_wrong_with_a_path),
        cmocka_unit_test(a_volume_lasts_until_it_is_removed),
        cmocka_unit_test(a_volumes_name_is_never_a_path),
    };
    return cmocka_run_group_tests(tests, enter_home, leave_scratch);
}
