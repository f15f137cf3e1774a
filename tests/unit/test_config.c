/* The config file. */
#include "scratch.h"

#include "config/config.h"

static const char SAMPLE[] = "isolation: hardware\n"
                             "pool: 0\n"
                             "max_sandboxes: 9\n"
                             "idle_exit: 1h\n"
                             "idle_pause: never\n"
                             "snapshot_disk: 1G\n"
                             "sandbox:\n"
                             "  memory: 2G\n"
                             "  env:\n"
                             "    CITY: Zürich\n"
                             "    VERSION: 1.10\n"
                             "    COUNTRY: no\n"
                             "    URL: http://example.com/#top\n"
                             "  copy:\n"
                             "    - data:/data\n";

static TvConfig *parse(const char *bytes, size_t size, GError **error)
{
    g_autoptr(GBytes) content = g_bytes_new(bytes, size);
    return tv_config_parse("/etc/c.yaml", content, error);
}

static void assert_is_sample(const char *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(TvConfig) config = parse(bytes, size, &error);
    assert_string_equal(error ? error->message : "", "");
    assert_string_equal(tv_isolation_name(config->isolation), "hardware");
    assert_int_equal(config->pool, 0);
    assert_int_equal(config->max_sandboxes, 9);
    assert_int_equal(config->idle_exit_ms, 3600000);
    assert_int_equal(config->idle_pause_ms, 0);
    assert_int_equal(config->snapshot_disk_mb, 1024);
    assert_int_equal(config->sandbox->limits.memory_mb, 2048);
    assert_json(config->sandbox->env, "{'CITY':'Zürich','VERSION':'1.10','COUNTRY':'no',"
                                      "'URL':'http://example.com/#top'}");
    assert_string_equal(((TvCopy *)config->sandbox->copies->pdata[0])->host, "/etc/data");
}

static void assert_is_default(TvConfig *owned)
{
    g_autoptr(TvConfig) config = owned;
    assert_non_null(config);
    assert_int_equal(config->isolation, TV_ISOLATION_AUTO);
    assert_int_equal(config->pool, 2);
    assert_int_equal(config->max_sandboxes, 512);
    assert_int_equal(config->idle_exit_ms, 600000);
    assert_int_equal(config->idle_pause_ms, 300000);
    assert_int_equal(config->snapshot_disk_mb, 20480);
    assert_int_equal(config->sandbox->limits.memory_mb, 0);
}

static void files_as_editors_save_them(void **state G_GNUC_UNUSED)
{
    assert_is_sample(SAMPLE, strlen(SAMPLE));
    assert_is_sample(SAMPLE, strlen(SAMPLE) - 1);
    const char *edits[][2] = {
        {"\n", "\r\n"},
        {"\n", "\r"},
        {"\n", "  # note\n\n   \n# more\n"},
        {"\n", " \t\n"},
        {": ", ":\t"},
        {"isolation", "\xef\xbb\xbfisolation"},
        {"isolation", "---\nisolation"},
        {":/data\n", ":/data\n---\n"},
        {"2G", "'2048 MiB'"},
        {"hardware", "Hardware"},
        {"never", "Never"},
        {"never", "0"},
        {"\n    - data:/data", " [\"data:/data\",]"},
        {"\n    - data:/data", " data:/data"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(edits); i++) {
        g_autoptr(GString) text = g_string_new(SAMPLE);
        assert_true(g_string_replace(text, edits[i][0], edits[i][1], 0) > 0);
        assert_is_sample(text->str, text->len);
    }
}

static void utf16_with_a_mark_is_read(void **state G_GNUC_UNUSED)
{
    g_autofree char *marked = g_strconcat("\xef\xbb\xbf", SAMPLE, NULL);
    const char *encodings[] = {"UTF-16LE", "UTF-16BE"};
    for (size_t i = 0; i < G_N_ELEMENTS(encodings); i++) {
        size_t size = 0;
        g_autofree char *bytes = g_convert(marked, -1, encodings[i], "UTF-8", NULL, &size, NULL);
        assert_is_sample(bytes, size);
        GError *error = NULL;
        assert_null(parse(bytes + 2, size - 2, &error));
        assert_refused(error, TV_ERROR_INVALID, "save the file as plain text in UTF-8");
    }
}

static void saying_nothing_gives_the_defaults(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {"",      "\n", "\xef\xbb\xbf",     "# later\n",
                           "---\n", "{}", "pool:\nsandbox:\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_is_default(parse(texts[i], strlen(texts[i]), NULL));
    g_autoptr(TvDraft) folder = scratch_new();
    g_autofree char *missing = g_build_filename(folder, "no", "config.yaml", NULL);
    assert_is_default(tv_config_load(missing, NULL));
    assert_is_default(tv_config_load("/dev/null", NULL));
}

static void mistakes_are_placed_and_explained(void **state G_GNUC_UNUSED)
{
    const char *cases[][2] = {
        {"pool: 1\npol: 2\n", "/etc/c.yaml:2:1: unknown key \"pol\"; did you mean \"pool\"?"},
        {"sandbox:\r\n\r\n  memroy:\r\n",
         ":3:3: sandbox: unknown key \"memroy\"; did you mean \"memory\""},
        {"\"\\e[2J\": 1\n", "unknown key \"\\x1b[2J\""},
        {"sandbox:\n  memory: 512\n", ":2:11: sandbox.memory: \"512\" has no unit"},
        {"sandbox:\n  copy:\n  - a:/a\n  - b\n", ":4:5: sandbox.copy: expected HOST:GUEST"},
        {"sandbox:\n  copy:\n  - a: /a\n", ":3:5: sandbox.copy: expected one value"},
        {"sandbox:\n  env:\n    A:\n", ":3:5: sandbox.env.A: has no value"},
        {"sandbox: 2G\n", ":1:10: sandbox: expected lines of `key: value`"},
        {"isolation: kvm\n", ":1:12: isolation: expected one of auto, hardware, emulated"},
        {"pool: -1\n", ":1:7: pool: expected a whole number from 0 to 64"},
        {"max_sandboxes: 0\n", ":1:16: max_sandboxes: expected a whole number from 1"},
        {"idle_exit: 0\n", ":1:12: idle_exit: expected 100ms to 365d"},
        {"idle_pause: soon\n", ":1:13: idle_pause: \"soon\" is not a duration"},
        {"snapshot_disk: 0M\n", ":1:16: snapshot_disk: expected 1 MiB to"},
        {"pool:2\n", ":1:1: expected lines of `key: value`, with a space after the colon"},
        {"- pool\n", ":1:1: expected lines"},
        {"pool: 1\n\n'pool': 2\n", ":3:1: \"pool\" is already set on line 1"},
        {"sandbox:\n\tcpus: 2\n", ":2:1: YAML allows no tab here; use spaces"},
        {"sandbox:\n  image: \"a\n", ":3:1: not valid YAML"},
        {"idle_exit: 1\npool:\u00a02\n", "line 2 has a no-break space"},
        {"pool: 1\n# Z\xfcrich\n", ":2:4: invalid leading UTF-8 octet; save the file as"},
        {"pool: 1\n---\npool: 2\n", ":2:1: a second document"},
        {"pool: !!int 1\n", ":1:7: tags are not supported"},
        {"a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]\n", ":2:8: aliases are not supported"},
        {"[a]: 1\n", ":1:1: a key must be plain text"},
        {"\"pool\\0x\": 1\n", ":1:1: text cannot hold a NUL"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        assert_null(parse(cases[i][0], strlen(cases[i][0]), &error));
        assert_refused(error, TV_ERROR_INVALID, cases[i][1]);
    }
}

static void nesting_is_limited(void **state G_GNUC_UNUSED)
{
    g_autofree char *text = g_strnfill(TV_CONFIG_BYTES_MAX, '[');
    GError *error = NULL;
    assert_null(parse(text, TV_CONFIG_BYTES_MAX, &error));
    assert_refused(error, TV_ERROR_INVALID, ":1:33: nested more than 32 levels deep");

    memset(text + TV_YAML_DEPTH_MAX, ']', TV_YAML_DEPTH_MAX);
    g_autoptr(GBytes) deepest = g_bytes_new(text, (size_t)2 * TV_YAML_DEPTH_MAX);
    g_autoptr(TvYaml) yaml = tv_yaml_parse("f", deepest, NULL);
    assert_non_null(yaml);
}

static void size_is_limited(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvDraft) folder = scratch_new();
    g_autofree char *path = g_build_filename(folder, "config.yaml", NULL);
    g_autofree char *comment = g_strnfill(TV_CONFIG_BYTES_MAX, '#');
    scratch_write(path, comment);
    assert_is_default(tv_config_load(path, NULL));
    scratch_put(path, O_APPEND, "#", 1);
    GError *error = NULL;
    assert_null(tv_config_load(path, &error));
    assert_refused(error, TV_ERROR_INVALID, "larger than the limit");
}

static void what_cannot_be_read_is_not_taken_for_no_config(void **state G_GNUC_UNUSED)
{
    g_autoptr(TvDraft) folder = scratch_new();
    g_autofree char *path = g_build_filename(folder, "config.yaml", NULL);
    GError *error = NULL;
    assert_null(tv_config_load(folder, &error));
    assert_refused(error, TV_ERROR_INVALID, "is a folder");

    assert_int_equal(mkfifo(path, 0600), 0);
    assert_null(tv_config_load(path, &error));
    assert_refused(error, TV_ERROR_INVALID, "is not a regular file");

    assert_int_equal(unlink(path) | symlink("target.yaml", path), 0);
    assert_null(tv_config_load(path, &error));
    assert_refused(error, TV_ERROR_HOST, "No such file");
    scratch_write(path, "");
    assert_is_default(tv_config_load(path, NULL));

    const uid_t user = geteuid();
    assert_int_equal(chmod(path, 0) | chmod(folder, 0755) | seteuid(user ? user : 65534), 0);
    const TvConfig *unreadable = tv_config_load(path, &error);
    assert_int_equal(seteuid(user), 0);
    assert_null(unreadable);
    assert_refused(error, TV_ERROR_HOST, "Permission denied");
}

static void any_damage_gives_a_config_or_a_placed_error(void **state G_GNUC_UNUSED)
{
    static const char NOISE[] = "\0\t\n\r \"'#&*!:-?,[]{}|>%~\\\xff\xc3";
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    g_autoptr(GRegex) placed = g_regex_new("^/etc/c\\.yaml:\\d+:\\d+: [^[:cntrl:]]+$", 0, 0, NULL);
    int refused = 0;
    for (int i = 0; i < 5000; i++) {
        g_autoptr(GString) text = g_string_new(SAMPLE);
        for (int edits = g_rand_int_range(random, 1, 4); edits > 0; edits--)
            g_string_insert_c(text, g_rand_int_range(random, 0, (int)text->len),
                              NOISE[g_rand_int_range(random, 0, sizeof NOISE - 1)]);
        g_autoptr(GError) error = NULL;
        g_autoptr(TvConfig) config = parse(text->str, text->len, &error);
        assert_true(!config != !error);
        if (error && !g_regex_match(placed, error->message, 0, NULL))
            fail_msg("%s", error->message);
        refused += !config;
    }
    assert_in_range(refused, 1000, 4900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_as_editors_save_them),
        cmocka_unit_test(utf16_with_a_mark_is_read),
        cmocka_unit_test(saying_nothing_gives_the_defaults),
        cmocka_unit_test(mistakes_are_placed_and_explained),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(size_is_limited),
        cmocka_unit_test(what_cannot_be_read_is_not_taken_for_no_config),
        cmocka_unit_test(any_damage_gives_a_config_or_a_placed_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
