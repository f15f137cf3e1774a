/* Grants, as flags give them. */
#include "scratch.h"

#include "config/grant.h"

static TvGrant *grant_of(const char *text, GError **error)
{
    g_autoptr(json_t) settings = json_of(text);
    return tv_grant_parse(settings, "/project", error);
}

static void assert_copy(const TvGrant *grant, guint index, const char *host, const char *guest)
{
    assert_true(index < grant->copies->len);
    const TvCopy *copy = grant->copies->pdata[index];
    assert_string_equal(copy->host, host);
    assert_string_equal(copy->guest, guest);
}

static void no_settings_state_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvGrant) grant = tv_grant_parse(NULL, "/", NULL);
    assert_memory_equal(&grant->limits, &(TvLimits){0}, sizeof(TvLimits));
    assert_null(grant->image);
    assert_null(grant->workdir);
    assert_json(grant->env, "{}");
    assert_int_equal(grant->copies->len, 0);
}

static void every_key_is_read(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvGrant) grant =
        grant_of("{'image':'big','memory':'200.1M','cpus':2,'disk':'8G','ttl':'1h','timeout':1.5,"
                 "'env':{'K':'a=b','N':7,'E':''},'workdir':'/src'}",
                 NULL);
    const TvLimits limits = {201, 2, 8192, 3600000, 1500};
    assert_memory_equal(&grant->limits, &limits, sizeof limits);
    assert_string_equal(grant->image, "big");
    assert_string_equal(grant->workdir, "/src");
    assert_json(grant->env, "{'K':'a=b','N':'7','E':''}");
}

static void host_paths_become_absolute(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvGrant) grant =
        grant_of("{'copy':['./data:/data/','../up:/up','/at 12:30:/b','~/c:/c','.:/here']}", NULL);
    g_autofree char *home = g_build_filename(g_get_home_dir(), "c", NULL);
    assert_copy(grant, 0, "/project/data", "/data");
    assert_copy(grant, 1, "/up", "/up");
    assert_copy(grant, 2, "/at 12:30", "/b");
    assert_copy(grant, 3, home, "/c");
    assert_copy(grant, 4, "/project", "/here");
}

static void limits_hold_at_both_ends(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvGrant) least = grant_of("{'memory':'128M','cpus':'1','disk':'64M'}", NULL);
    assert_int_equal(least->limits.memory_mb, TV_MEMORY_MB_MIN);
    g_autoptr(TvGrant) most =
        grant_of("{'memory':'32G','cpus':16,'disk':'256G','ttl':'365d'}", NULL);
    assert_int_equal(most->limits.ttl_ms, TV_LIFETIME_MS_MAX);
}

static void mistakes_name_the_key_and_the_cure(void **state G_GNUC_UNUSED)
{
    const char *cases[][2] = {
        {"{'memory':'127M'}", "memory: expected 128 MiB to 32 GiB, not \"127M\""},
        {"{'memory':'32769M'}", "memory: expected 128 MiB to 32 GiB"},
        {"{'memory':512}", "memory: \"512\" has no unit"},
        {"{'disk':'257G'}", "disk: expected 64 MiB to 256 GiB"},
        {"{'cpus':0}", "cpus: expected a whole number from 1 to 16, not \"0\""},
        {"{'cpus':'17'}", "cpus: expected a whole number from 1 to 16"},
        {"{'cpus':'1.5'}", "cpus: expected a whole number"},
        {"{'ttl':'366d'}", "ttl: expected 1ms to 365d"},
        {"{'timeout':0}", "timeout: expected 1ms to 365d"},
        {"{'image':''}", "image: expected a name"},
        {"{'image':'a\\u0000b'}", "image: text cannot hold a NUL"},
        {"{'workdir':'src'}", "workdir: expected a path in the sandbox that starts with /"},
        {"{'env':['A=b']}", "env: expected lines of `NAME: value`"},
        {"{'env':{'A=b':'c'}}", "env: a variable needs a name"},
        {"{'env':{'':'c'}}", "env: a variable needs a name"},
        {"{'env':{'A':[]}}", "env.A: expected one value"},
        {"{'copy':['data']}", "copy: expected HOST:GUEST"},
        {"{'copy':[':/data']}", "copy: expected HOST:GUEST"},
        {"{'copy':['a:/data:ro']}", "copy: expected HOST:GUEST"},
        {"{'copy':['~bob/a:/a']}", "copy: expected ~/ for your own home folder"},
        {"{'workspace':''}", "workspace: expected a path"},
        {"{'mounts':['./data']}", "mounts: expected HOST:GUEST"},
        {"{'mounts':['./a:data:rw']}", "mounts: expected HOST:GUEST"},
        {"{'mounts':['./a:/a:rx']}", "mounts: expected HOST:GUEST"},
        {"{'mounts':['./a://']}", "would hide what the sandbox runs on"},
        {"{'mounts':['./a:/x/../proc/1']}", "would hide what the sandbox runs on"},
        {"{'mounts':['./a:/a','./b:/a/']}", "has the guest path of another mount"},
        {"{'cpu':2}", "unknown key \"cpu\"; did you mean \"cpus\"?"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        assert_null(grant_of(cases[i][0], &error));
        assert_refused(error, TV_ERROR_INVALID, cases[i][1]);
    }
}

static void merging_replaces_what_is_stated_and_adds_the_rest(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvGrant) base = grant_of("{'image':'a','memory':'2G','cpus':4,'workdir':'/a',"
                                       "'env':{'A':'1','B':'1'},'copy':'/a:/a'}",
                                       NULL);
    g_autoptr(TvGrant) over =
        grant_of("{'memory':'4G','ttl':5,'workdir':'/b','env':{'B':'2'},'copy':['/b:/b']}", NULL);
    g_autoptr(TvGrant) merged = tv_grant_merge(base, over);
    const TvLimits limits = {.memory_mb = 4096, .cpus = 4, .ttl_ms = 5000};
    assert_memory_equal(&merged->limits, &limits, sizeof limits);
    assert_string_equal(merged->image, "a");
    assert_string_equal(merged->workdir, "/b");
    assert_json(merged->env, "{'A':'1','B':'2'}");
    assert_copy(merged, 0, "/a", "/a");
    assert_copy(merged, 1, "/b", "/b");
    assert_json(base->env, "{'A':'1','B':'1'}");
    assert_int_equal(base->copies->len, 1);
}

static void a_grant_reads_back_from_its_json(void **state G_GNUC_UNUSED)
{
    const char *stated = "{'image':'big','memory':'201M','cpus':2,'disk':'8192M','ttl':'60000ms',"
                         "'timeout':'1500ms','env':{'K':'a=b'},'workdir':'/src',"
                         "'copy':['/at 12:30:/b'],'workspace':'/project',"
                         "'mounts':['/a:/b:/c:ro','cache:/d:rw','/e:/e:rw,unprotected']}";
    const char *texts[] = {stated, "{}"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(TvGrant) grant = grant_of(texts[i], NULL);
        g_autoptr(json_t) settings = tv_grant_to_json(grant);
        assert_json(settings, texts[i]);
    }
}

static void mounts_are_sorted_and_a_flag_replaces_one(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvGrant) base =
        grant_of("{'workspace':'.','mounts':['a/b:/devel/in','./a:/devel/:RW','x:/x']}", NULL);
    g_autoptr(TvGrant) over = grant_of("{'mounts':'..:/x:rw'}", NULL);
    g_autoptr(TvGrant) merged = tv_grant_merge(base, over);
    g_autoptr(json_t) settings = tv_grant_to_json(merged);
    assert_json(settings, "{'workspace':'/project','mounts':['/project/a:/devel:rw',"
                          "'/project/a/b:/devel/in:ro','/:/x:rw']}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_settings_state_nothing),
        cmocka_unit_test(every_key_is_read),
        cmocka_unit_test(host_paths_become_absolute),
        cmocka_unit_test(limits_hold_at_both_ends),
        cmocka_unit_test(mistakes_name_the_key_and_the_cure),
        cmocka_unit_test(merging_replaces_what_is_stated_and_adds_the_rest),
        cmocka_unit_test(a_grant_reads_back_from_its_json),
        cmocka_unit_test(mounts_are_sorted_and_a_flag_replaces_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
