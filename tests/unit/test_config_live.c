/* Edits to a config file that is in use. */
#include "scratch.h"

#include <sys/mman.h>

#include "config/live.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvLiveConfigs, tv_live_configs_free)

static void assert_pool(TvLiveConfigs *configs, const char *path, int pool, const char *warned)
{
    g_autofree char *warning = NULL;
    g_autoptr(TvConfig) config = tv_live_config(configs, path, &warning, NULL);
    assert_non_null(config);
    assert_int_equal(config->pool, pool);
    if (warned)
        assert_contains(warning ? warning : "", warned);
    else
        assert_null(warning);
}

static void quick_edits_of_one_size_are_all_seen(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvDraft) folder = scratch_new();
    g_autofree char *path = g_build_filename(folder, "config.yaml", NULL);
    g_autoptr(TvLiveConfigs) configs = tv_live_configs_new();
    assert_pool(configs, path, 2, NULL);
    for (int i = 0; i < 200; i++) {
        g_autofree char *text = g_strdup_printf("pool: %d\n", i % 10);
        scratch_put(path, 0, text, strlen(text));
        assert_pool(configs, path, i % 10, NULL);
    }
    assert_int_equal(unlink(path), 0);
    assert_pool(configs, path, 2, NULL);
}

/* Writes to a mapped page leave stat as it was, as two edits in one tick of the clock do. */
static void an_edit_that_stat_misses_is_seen(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvDraft) folder = scratch_new();
    g_autofree char *path = g_build_filename(folder, "config.yaml", NULL);
    g_autoptr(TvLiveConfigs) configs = tv_live_configs_new();
    scratch_write(path, "pool: 0");
    g_autofd int fd = tv_file_open(path, O_RDWR, NULL);
    char *text = mmap(NULL, 7, PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(text, MAP_FAILED);
    for (int pool = 1; pool <= 3; pool++) {
        text[6] = (char)('0' + pool);
        assert_pool(configs, path, pool, NULL);
    }
    munmap(text, 7);
}

static void an_old_file_edited_with_its_time_put_back_is_seen(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvDraft) folder = scratch_new();
    g_autofree char *path = g_build_filename(folder, "config.yaml", NULL);
    g_autoptr(TvLiveConfigs) configs = tv_live_configs_new();
    const struct timespec times[] = {{1000, 0}, {1000, 0}};
    scratch_write(path, "pool: 3\n");
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
    g_autoptr(TvConfig) fresh = tv_live_config(configs, path, NULL, NULL);
    g_usleep(3100000); /* until stat alone is believed */
    assert_pool(configs, path, 3, NULL);
    g_autoptr(TvConfig) settled = tv_live_config(configs, path, NULL, NULL);
    assert_ptr_equal(settled, fresh);

    scratch_write(path, "pool: 4\n");
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
    assert_pool(configs, path, 4, NULL);
    assert_int_equal(settled->pool, 3);
}

static void a_broken_edit_keeps_the_last_good_config_of_that_file(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvDraft) folder = scratch_new();
    g_autofree char *path = g_build_filename(folder, "config.yaml", NULL);
    g_autofree char *other = g_build_filename(folder, "other.yaml", NULL);
    g_autoptr(TvLiveConfigs) configs = tv_live_configs_new();
    scratch_write(path, "pool: 5\n");
    assert_pool(configs, path, 5, NULL);
    scratch_write(path, "pol: 6\n");
    scratch_write(other, "pol: 6\n");
    for (int i = 0; i < 2; i++) {
        assert_pool(configs, path, 5, "config.yaml:1:1: unknown key");
        GError *error = NULL;
        assert_null(tv_live_config(configs, other, NULL, &error));
        assert_refused(error, TV_ERROR_INVALID, "other.yaml:1:1: unknown key");
    }
    assert_int_equal(unlink(path) | mkdir(path, 0700), 0);
    assert_pool(configs, path, 5, "is a folder");
    assert_int_equal(rmdir(path), 0);
    scratch_write(path, "pool: 6\n");
    assert_pool(configs, path, 6, NULL);
}

static void a_policy_holds_while_an_editor_saves_its_file(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvDraft) folder = scratch_new();
    g_autofree char *path = g_build_filename(folder, "config.yaml", NULL);
    g_autoptr(TvLiveConfigs) configs = tv_live_configs_new();
    static const char *const GUARDED[] = {"{pool: 5, policy: {default: deny}}",
                                          "{pool: 5, signers: /allowed}",
                                          "{pool: 5, isolation: hardware}"};
    for (size_t i = 0; i < G_N_ELEMENTS(GUARDED); i++) {
        scratch_write(path, GUARDED[i]);
        assert_pool(configs, path, 5, NULL);
        assert_int_equal(unlink(path), 0);
        assert_pool(configs, path, 5, "empty or gone");
        scratch_write(path, "");
        assert_pool(configs, path, 5, "empty or gone");
        scratch_write(path, "{}");
        assert_pool(configs, path, 2, NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quick_edits_of_one_size_are_all_seen),
        cmocka_unit_test(an_edit_that_stat_misses_is_seen),
        cmocka_unit_test(an_old_file_edited_with_its_time_put_back_is_seen),
        cmocka_unit_test(a_broken_edit_keeps_the_last_good_config_of_that_file),
        cmocka_unit_test(a_policy_holds_while_an_editor_saves_its_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
