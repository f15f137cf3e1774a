/* What a Dockerfile comes to, however it was saved, and what in one is refused. */
#include "scratch.h"

#include "base/json.h"
#include "image/plan.h"

#define BOM "\xEF\xBB\xBF"
#define FROM "FROM base\n"

static void describe_step(const TvStep *step, GString *text)
{
    if (!step->words)
        return;
    g_autofree char *words = g_strjoinv("|", step->words);
    if (step->target)
        g_string_append_printf(text, "copy %s to %s for %s\n", words, step->target, step->owner);
    else
        g_string_append_printf(text, "run %s as %s in %s\n", words,
                               tv_json_text(step->settings, "user"),
                               tv_json_text(step->settings, "workdir"));
}

/* The steps that do something, and then the settings as JSON; or the error's message. */
static char *plan_on(const char *base_env, const char *source)
{
    g_autoptr(json_t) env = json_of(base_env);
    const TvImage base = {.env = env, .user = (char[]){"me"}, .workdir = (char[]){"/w"}};
    g_autoptr(GError) error = NULL;
    g_autoptr(TvDockerfile) dockerfile = tv_dockerfile_parse(source, strlen(source), &error);
    g_autoptr(TvPlan) plan = dockerfile ? tv_plan_new(dockerfile, &base, &error) : NULL;
    if (!plan)
        return g_strconcat("refused: ", error->message, NULL);
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "from %s\n", dockerfile->base);
    for (unsigned i = 0; i < plan->steps->len; i++)
        describe_step(plan->steps->pdata[i], text);
    g_autofree char *settings = json_dumps(plan->settings, JSON_COMPACT | JSON_SORT_KEYS);
    g_string_append(text, g_strdelimit(settings, "\"", '\''));
    return g_string_free(text, false);
}

static void assert_plans(const char *source, const char *part)
{
    g_autofree char *plan = plan_on("{'P': '/bin'}", source);
    assert_contains(plan, part);
    assert_true(g_str_has_prefix(plan, "from "));
}

static void assert_refuses(const char *source, const char *part)
{
    g_autofree char *plan = plan_on("{}", source);
    assert_contains(plan, part);
    assert_true(g_str_has_prefix(plan, "refused: "));
}

static void reads_it_as_people_save_it(G_GNUC_UNUSED void **state)
{
    static const char *const SAVED[] = {
        "FROM base\nENV A=1 B=2\nWORKDIR app\nCOPY a b ./\nUSER 7\nRUN make all\n",
        BOM "FROM base\r\nENV A=1 B=2\r\nWORKDIR app\r\nCOPY a b ./\r\nUSER 7\r\nRUN make all\r\n",
        "\n\n  from base as x \t\n\tenv\tA=1   B=2\nWorkdir app \ncopy a b ./\nuser 7\nrun make "
        "all",
        BOM "# syntax=docker/dockerfile:1\r\n# CMD \\\r\nFROM --platform=linux/amd64 base\r\n\r\n"
            "ENV A=1 \\ \t\r\n  # why\r\n\r\n    B=2\r\nWORKDIR a\\\r\npp\r\n  # and\r\n"
            "COPY [\"a\", \\\r\n \"b\", \"./\"]\r\nUSER 7\r\nRUN make \\\r\nall \\\r\n",
        BOM "# escape=`\r\nFROM base\nENV A=1 `\n B=2\nWORKDIR app\nCOPY a b ./\nUSER 7\n"
            "RUN make `\nall\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(SAVED); i++)
        assert_owned_equal(plan_on("{}", SAVED[i]),
                           "from base\ncopy a|b to /w/app/ for 0:0\n"
                           "run /bin/sh|-c|make all as 7 in /w/app\n"
                           "{'env':{'A':'1','B':'2'},'user':'7','workdir':'/w/app'}");
}

static void leaves_a_command_to_its_shell(G_GNUC_UNUSED void **state)
{
    assert_plans(FROM "RUN echo $P  'a' # b", "|-c|echo $P  'a' # b as me in /w\n");
    assert_plans(FROM "RUN [\"echo\", \"$P\", \"\"]", "run echo|$P| as");
    assert_plans(FROM "RUN [ -f x ] || true", "|-c|[ -f x ] || true as");
    assert_plans(FROM "RUN echo ' <<EOF' $((1<<N)) <<<x", "|-c|echo ' <<EOF' $((1<<N)) <<<x as");
    assert_plans(FROM "RUN echo \\\\\nUSER 7", "|-c|echo \\\\ as me");
    assert_plans(FROM "# escape=`\nRUN a \\\nb", "|-c|a b as");
}

static void reads_quotes_and_variables_as_docker_does(G_GNUC_UNUSED void **state)
{
    assert_plans(FROM "ENV A=\"x y\" B=x\\ y C='$P' D=\\$P E=\"$P\" F=",
                 "'A':'x y','B':'x y','C':'$P','D':'$P','E':'/bin','F':''");
    assert_plans(FROM "ENV A  the $P  \"value\"", "'A':'the /bin  value'");
    assert_plans(FROM "ENV P=/opt:$P Q=$P\nENV R=${P}x$NONE$",
                 "'P':'/opt:/bin','Q':'/bin','R':'/opt:/binx$'");
    assert_plans(FROM "ENV Z=\nENV A=${Z:-d} B=${Z-d} C=${P:+y} D=${N:+y} E=${N:-${P}/x y}",
                 "'A':'d','B':'','C':'y','D':'','E':'/bin/x y'");
    assert_plans(FROM "ENV A=b=c\nENV D=/d U=9\nWORKDIR $D\nWORKDIR \"../e f/\"\nUSER $U:g",
                 "'user':'9:g','workdir':'/e f'");
}

static void works_out_where_a_copy_goes(G_GNUC_UNUSED void **state)
{
    assert_plans(FROM "COPY . .", "copy . to /w/ for 0:0\n");
    assert_plans(FROM "COPY a ../../b", "copy a to /b for");
    assert_plans(FROM "COPY a /", "copy a to / for");
    assert_plans(FROM "COPY --chown=7 [\"a b\", \"$P/\"]", "copy a b to /bin/ for 7:7\n");
    assert_plans(FROM "COPY --chown=me:us *.c src", "copy *.c to /w/src for me:us\n");
}

static void another_user_loses_the_home_of_the_base(G_GNUC_UNUSED void **state)
{
    static const char ENV[] = "{'HOME': '/me', 'LOGNAME': 'me', 'USER': 'me'}";
    assert_owned_equal(plan_on(ENV, FROM "USER root"),
                       "from base\n{'env':{},'user':'root','workdir':'/w'}");
    assert_owned_equal(plan_on(ENV, FROM "ENV HOME=/h\nUSER root"),
                       "from base\n{'env':{'HOME':'/h'},'user':'root','workdir':'/w'}");
    g_autofree char *back = plan_on(ENV, FROM "USER root\nUSER me");
    assert_contains(back, "{'HOME':'/me','LOGNAME':'me','USER':'me'}");
}

static void names_each_instruction_that_it_refuses(G_GNUC_UNUSED void **state)
{
    assert_refuses("ARG V\nFROM $V\nRUN a \\\n b\n\nexpose 80\nCMD [\"x\"]\nRUM y\n",
                   "does not carry out ARG (line 1), EXPOSE (line 6), CMD (line 7), RUM (line 8);");
    assert_refuses(FROM "\x1b[2J x", "\\x1b[2J (line 2)");
}

static void gives_the_line_of_a_mistake(G_GNUC_UNUSED void **state)
{
    static const char *const CASES[][2] = {
        {"", "has no FROM"},
        {BOM "# nothing\r\n", "has no FROM"},
        {"\nRUN x\n" FROM, "line 2: RUN comes before FROM"},
        {FROM FROM, "line 2: a second FROM"},
        {"FROM a b", "line 1: FROM takes the name of one image"},
        {"FROM --platform=linux/arm64 a", "line 1: FROM takes no flag"},
        {FROM "RUN", "line 2: RUN lacks its arguments"},
        {FROM "RUN []", "line 2: RUN names no program"},
        {FROM "RUN --mount=type=secret x", "line 2: toolvm does not know the flag --mount;"},
        {FROM "RUN cat <<EOF\nhello there\nEOF", "line 2: toolvm reads no here-document"},
        {FROM "COPY --from=x a b", "line 2: toolvm does not know the flag --from;"},
        {FROM "COPY a", "line 2: COPY takes one source or more"},
        {FROM "COPY --chown= a b", "line 2: write a user as"},
        {FROM "ENV A", "line 2: ENV takes NAME=VALUE"},
        {FROM "ENV A=x y", "quote a value that holds spaces"},
        {FROM "ENV A=\"x", "line 2: a \" lacks its partner"},
        {FROM "ENV A=${B:-x", "line 2: a ${ lacks its }"},
        {FROM "ENV A=${B%x}", "line 2: write a variable as"},
        {FROM "USER a b", "line 2: write a user as"},
        {FROM "WORKDIR $NONE", "line 2: the path is empty"},
        {FROM "RUN caf\xE9", "not UTF-8"},
        {"\xFF\xFE"
         "F",
         "not UTF-8"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        assert_refuses(CASES[i][0], CASES[i][1]);
}

static char *repeat(const char *start, const char *part, int times)
{
    GString *text = g_string_new(start);
    while (times-- > 0)
        g_string_append(text, part);
    return g_string_free(text, false);
}

static void refuses_what_is_past_a_limit(G_GNUC_UNUSED void **state)
{
    g_autofree char *most = repeat(FROM, "USER 7\n", TV_DOCKERFILE_INSTRUCTIONS_MAX);
    assert_plans(most, "'user':'7'");
    g_autofree char *more = repeat(most, "USER 7\n", 1);
    assert_refuses(more, "1000 instructions at most");
    g_autofree char *large = repeat(FROM, "\n", TV_DOCKERFILE_BYTES_MAX);
    assert_refuses(large, "256 KiB at most");
    g_autofree char *doubling = repeat(FROM "ENV A=x\n", "ENV A=$A$A\n", 60);
    assert_refuses(doubling, "128 KiB");
    g_autofree char *nested = repeat(FROM "ENV A=", "${B:-", 40000);
    assert_refuses(nested, "write a variable as");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_it_as_people_save_it),
        cmocka_unit_test(leaves_a_command_to_its_shell),
        cmocka_unit_test(reads_quotes_and_variables_as_docker_does),
        cmocka_unit_test(works_out_where_a_copy_goes),
        cmocka_unit_test(another_user_loses_the_home_of_the_base),
        cmocka_unit_test(names_each_instruction_that_it_refuses),
        cmocka_unit_test(gives_the_line_of_a_mistake),
        cmocka_unit_test(refuses_what_is_past_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
