/* Checking arguments, and publishing schemas. */
#include "scratch.h"

#include "gate/schema.h"

static const char *const MODES[] = {"text", "base64", NULL};

static const TvField ARGUMENTS[] = {
    {"path", TV_TYPE_TEXT, "The file.", .required = true, .min = 1, .max = 8},
    {"content", TV_TYPE_CONTENT, .max = 4},
    {"mode", TV_TYPE_TEXT, .choices = MODES},
    {"cpus", TV_TYPE_INTEGER, .min = 1, .max = 16},
    {"offset", TV_TYPE_INTEGER},
    {"timeout_s", TV_TYPE_NUMBER, .min = 0.5, .max = 60},
    {"background", TV_TYPE_FLAG},
    {"argv", TV_TYPE_TEXT_LIST, .min = 1},
    {"env", TV_TYPE_VARIABLES},
    {"sandbox", TV_TYPE_SANDBOX},
    {"hidden", TV_TYPE_FLAG, .operator_only = true},
    {0},
};

static json_t *check(const char *text, bool is_operator, GError **error)
{
    g_autoptr(json_t) arguments = json_of(text);
    return tv_schema_check(ARGUMENTS, arguments, is_operator, error);
}

static void good_arguments_pass_in_one_form(void **state G_GNUC_UNUSED)
{
    g_autoptr(json_t) checked =
        check("{'path':'12345678','content':'a\\u0000b','mode':'text','cpus':16.0,'offset':null,"
              "'timeout_s':0.5,'background':false,'argv':[''],'env':{'A':''},'sandbox':'s'}",
              false, NULL);
    assert_json(checked,
                "{'path':'12345678','content':'a\\u0000b','mode':'text','cpus':16,"
                "'timeout_s':0.5,'background':false,'argv':[''],'env':{'A':''},'sandbox':'s'}");
    g_autoptr(json_t) none = tv_schema_check(ARGUMENTS + 1, NULL, false, NULL);
    assert_json(none, "{}");
}

static void mistakes_name_the_argument_and_the_cure(void **state G_GNUC_UNUSED)
{
    const char *cases[][2] = {
        {"[]", "the arguments must be an object, not an array"},
        {"{}", "argument \"path\" is missing; add it: The file."},
        {"{'path':null}", "argument \"path\" is missing"},
        {"{'pth':'a'}", "unknown argument \"pth\"; did you mean \"path\"?"},
        {"{'\\u001b':1}", "unknown argument \"\\x1b\""},
        {"{'path':1}", "argument \"path\" must be a string, not a number"},
        {"{'path':''}", "\"path\" must not be empty"},
        {"{'path':'ééééé'}", "\"path\" has 10 bytes; send at most 8"},
        {"{'path':'a\\u0000'}", "\"path\" holds a NUL"},
        {"{'path':'a','content':'12345'}", "\"content\" has 5 bytes"},
        {"{'path':'a','content':[]}", "\"content\" must be a string"},
        {"{'path':'a','mode':'hex'}", "\"mode\" must be one of text, base64, not \"hex\""},
        {"{'path':'a','cpus':'2'}", "\"cpus\" must be a whole number, not a string"},
        {"{'path':'a','cpus':1.5}", "\"cpus\" must be a whole number, not 1.5"},
        {"{'path':'a','cpus':17}", "\"cpus\" must be from 1 to 16, not 17"},
        {"{'path':'a','offset':-1}", "\"offset\" must be from 0"},
        {"{'path':'a','offset':1e300}", "\"offset\" must be from 0"},
        {"{'path':'a','timeout_s':0.4}", "\"timeout_s\" must be from 0.5 to 60"},
        {"{'path':'a','background':'true'}", "\"background\" must be true or false"},
        {"{'path':'a','argv':'ls'}", "\"argv\" must be an array of strings, not a string"},
        {"{'path':'a','argv':[]}", "\"argv\" has too few entries"},
        {"{'path':'a','argv':['a',2]}", "\"argv\" at index 1 must be a string"},
        {"{'path':'a','argv':['\\u0000']}", "\"argv\" at index 0 holds a NUL"},
        {"{'path':'a','env':['A=b']}", "\"env\" must be an object such as"},
        {"{'path':'a','env':{'PORT':80}}", "\"env\" at \"PORT\" must be a string"},
        {"{'path':'a','env':{'A=b':''}}", "is not a variable's name"},
        {"{'path':'a','env':{'':''}}", "is not a variable's name"},
        {"{'path':'a','sandbox':'s\\u0000x'}", "\"sandbox\" holds a NUL"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        assert_null(check(cases[i][0], false, &error));
        assert_refused(error, TV_ERROR_INVALID, cases[i][1]);
    }
    GError *error = NULL;
    g_autoptr(json_t) extra = json_of("{'a':1}");
    assert_null(tv_schema_check(NULL, extra, true, &error));
    assert_refused(error, TV_ERROR_INVALID, "send no arguments");
}

static void the_operators_fields_do_not_exist_for_others(void **state G_GNUC_UNUSED)
{
    g_autoptr(json_t) checked = check("{'path':'a','hidden':true}", true, NULL);
    assert_json(checked, "{'path':'a','hidden':true}");
    GError *error = NULL;
    assert_null(check("{'path':'a','hidden':true}", false, &error));
    assert_refused(error, TV_ERROR_INVALID, "unknown argument \"hidden\"");
    assert_null(check("{'path':'a','hiden':true}", false, &error));
    assert_null(strstr(error->message, "hidden"));
    assert_refused(error, TV_ERROR_INVALID, "unknown argument");
}

static bool passes(const char *name, json_t *value, GError **error)
{
    g_autoptr(json_t) arguments = json_pack("{ss sO}", "path", "a", name, value);
    g_autoptr(json_t) checked = tv_schema_check(ARGUMENTS, arguments, false, error);
    return checked;
}

static void lists_and_variables_are_limited(void **state G_GNUC_UNUSED)
{
    g_autoptr(json_t) list = json_array();
    g_autoptr(json_t) variables = json_object();
    for (int i = 0; i <= TV_SCHEMA_ENTRIES_MAX; i++) {
        if (i == TV_SCHEMA_ENTRIES_MAX)
            assert_true(passes("argv", list, NULL) && passes("env", variables, NULL));
        g_autofree char *name = g_strdup_printf("V%d", i);
        json_array_append_new(list, json_string(name));
        json_object_set_new(variables, name, json_string(""));
    }
    GError *error = NULL;
    assert_false(passes("argv", list, &error));
    assert_refused(error, TV_ERROR_INVALID, "has 16385 entries; send at most 16384");
    assert_false(passes("env", variables, NULL));

    g_autofree char *large = g_strnfill(TV_SCHEMA_ENTRY_BYTES_MAX, 'x');
    g_autoptr(json_t) full = json_pack("[s]", large);
    assert_true(passes("argv", full, NULL));
    json_array_append_new(full, json_string("x"));
    assert_false(passes("argv", full, NULL));
    g_autoptr(json_t) overfull = json_pack("{ss}", "A", large);
    assert_false(passes("env", overfull, &error));
    assert_refused(error, TV_ERROR_INVALID, "has 1048577 bytes in all");
}

static void what_passes_once_passes_again_unchanged(void **state G_GNUC_UNUSED)
{
    g_autoptr(json_t) values =
        json_of("[null,true,1,2.0,0.75,-3,1e30,'','text','\\u0000',[],['a'],[1],{},{'A':'b'}]");
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    int passed = 0;
    for (int i = 0; i < 5000; i++) {
        g_autoptr(json_t) arguments = json_of("{'path':'a'}");
        for (int j = 0; j < 2; j++)
            json_object_set(arguments,
                            ARGUMENTS[g_rand_int(random) % (G_N_ELEMENTS(ARGUMENTS) - 1)].name,
                            json_array_get(values, g_rand_int(random) % json_array_size(values)));
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) once = tv_schema_check(ARGUMENTS, arguments, false, &error);
        assert_true(!once != !error);
        if (!once)
            continue;
        g_autoptr(json_t) twice = tv_schema_check(ARGUMENTS, once, false, NULL);
        assert_true(json_equal(once, twice));
        passed++;
    }
    assert_in_range(passed, 100, 2000);
}

static void arguments_are_published_strict(void **state G_GNUC_UNUSED)
{
    g_autoptr(json_t) published = tv_schema_publish(ARGUMENTS);
    assert_json(published,
                "{'type':'object','required':['path'],'additionalProperties':false,'properties':{"
                "'path':{'type':'string','description':'The file.'},"
                "'content':{'type':'string'},"
                "'mode':{'type':'string','enum':['text','base64']},"
                "'cpus':{'type':'integer','minimum':1,'maximum':16},"
                "'offset':{'type':'integer','minimum':0},"
                "'timeout_s':{'type':'number','minimum':0.5,'maximum':60},"
                "'background':{'type':'boolean'},"
                "'argv':{'type':'array','items':{'type':'string'},'minItems':1},"
                "'env':{'type':'object','additionalProperties':{'type':'string'}},"
                "'sandbox':{'type':'string'}}}");
}

static void results_are_published_open(void **state G_GNUC_UNUSED)
{
    static const TvField ROW[] = {{"code", TV_TYPE_INTEGER, .required = true, .nullable = true},
                                  {0}};
    static const TvField RESULTS[] = {{"rows", TV_TYPE_RECORDS, .members = ROW}, {0}};
    g_autoptr(json_t) published = tv_schema_publish_results(RESULTS);
    assert_json(published, "{'type':'object','properties':{'rows':{'type':'array','items':{"
                           "'type':'object','required':['code'],'properties':{"
                           "'code':{'anyOf':[{'type':'integer'},{'type':'null'}]}}}}}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(good_arguments_pass_in_one_form),
        cmocka_unit_test(mistakes_name_the_argument_and_the_cure),
        cmocka_unit_test(the_operators_fields_do_not_exist_for_others),
        cmocka_unit_test(lists_and_variables_are_limited),
        cmocka_unit_test(what_passes_once_passes_again_unchanged),
        cmocka_unit_test(arguments_are_published_strict),
        cmocka_unit_test(results_are_published_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
