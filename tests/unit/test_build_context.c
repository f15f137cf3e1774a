/* What COPY may take from a build's folder. */
#include "layer_stack.h"

#include "image/context.h"

/* The names of the sources, or the error's message. A space parts the patterns. */
static char *find(const char *text)
{
    g_auto(GStrv) patterns = g_strsplit(text, " ", -1);
    g_autoptr(GError) error = NULL;
    g_autoptr(TvContext) context = tv_context_open("app", &error);
    g_autoptr(GPtrArray) sources = context ? tv_context_find(context, patterns, &error) : NULL;
    if (!sources)
        return g_strdup(error->message);
    GString *names = g_string_new(NULL);
    for (unsigned i = 0; i < sources->len; i++) {
        const TvSource *source = sources->pdata[i];
        g_string_append_printf(names, "%s%s%s", i ? " " : "", source->name,
                               source->is_folder ? "/" : "");
    }
    return g_string_free(names, false);
}

static void assert_not_found(const char *pattern, const char *reason)
{
    g_autofree char *message = find(pattern);
    assert_contains(message, reason);
}

static void matches_names_and_wildcards(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p app/{src,lib}; cd app; touch a.c .b.c '[id].js' src/c.c lib/d.c");
    assert_owned_equal(find("*.c"), ".b.c a.c");
    assert_owned_equal(find("/*/?.c"), "d.c c.c");
    assert_owned_equal(find("./src/"), "src/");
    assert_owned_equal(find("[id].js"), "[id].js");
    assert_not_found("*.h", "*.h is not in ");
    assert_owned_equal(find("a.c yarn.lock*"), "a.c");
    assert_not_found("a.c yarn.lock", "yarn.lock is not in ");
}

static void takes_nothing_from_outside_the_folder(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p app/src app2; touch app2/key app/src/a; cd app;"
          "ln -s ../app2/key key; ln -s ../app2 out; ln -s src/a near; ln -s $PWD/src in");
    assert_owned_equal(find("near"), "near");
    assert_owned_equal(find("in/a"), "a");
    assert_not_found("../app2/key", "without ..");
    assert_not_found("key", "leads out of the build's folder");
    assert_not_found("out/key", "leads out of the build's folder");
    assert_not_found("k*", "leads out of the build's folder");
    assert_not_found("/etc/passwd", "is not in ");
}

static char *find_after(const char *prefix, int times, const char *name)
{
    g_autoptr(GString) pattern = g_string_new(name);
    for (int i = 0; i < times; i++)
        g_string_prepend(pattern, prefix);
    return find(pattern->str);
}

static void links_back_up_make_no_endless_search(G_GNUC_UNUSED void **state)
{
    shell("mkdir -p app/{a,b}; cd app; touch f x{1..500}; ln -s . here; ln -s .. a/up;"
          "ln -s .. b/up");
    assert_owned_equal(find_after("here/", 2, "f"), "f");
    assert_owned_equal(find_after("?/up/", 2, "f"), "f f f f");
    g_autofree char *deep = find_after("here/", 50000, "f");
    assert_contains(deep, "63 folders deep at most");
    g_autofree char *wide = find_after("?/up/", 31, "f");
    assert_contains(wide, "a search of more than");
}

/* Of these paths, the ones that the rules keep. A folder ends with a slash. */
static void assert_keeps(const char *rules, const char *paths, const char *expected)
{
    g_mkdir_with_parents("app", 0700);
    scratch_write("app/.dockerignore", rules);
    g_autoptr(TvContext) context = tv_context_open("app", NULL);
    assert_non_null(context);
    g_auto(GStrv) names = g_strsplit(paths, " ", -1);
    g_autoptr(GString) kept = g_string_new(NULL);
    for (char **name = names; *name; name++) {
        g_autofree char *root = realpath("app", NULL);
        g_autofree char *path = g_build_filename(root, *name, NULL);
        if (!tv_context_leaves_out(context, path, g_str_has_suffix(path, "/")))
            g_string_append_printf(kept, "%s%s", kept->len ? " " : "", *name);
    }
    assert_string_equal(kept->str, expected);
}

static void follows_the_rules_of_dockerignore(G_GNUC_UNUSED void **state)
{
    assert_keeps("*.log\n/build/\n", "a.log d/a.log build/ build/x d/build/", "d/a.log d/build/");
    assert_keeps("**/*.log\n**.tmp", "a.log d/e/a.log a.tmp d/a.tmp a.c", "a.c");
    assert_keeps("a/**/z\nb/**", "a/z a/x/y/z a/y b/ b/x/y", "a/y b/");
    assert_keeps("*.md\n!README*.md\nREADME-secret.md", "a.md README.md README-secret.md",
                 "README.md");
    assert_keeps("*\n!src/keep", "a d/ src/ src/a src/keep src/keep/x", "src/ src/keep src/keep/x");
    assert_keeps("\xEF\xBB\xBF.env\r\n\r\n# a\r\n  .git  \r\n", ".env .git/ a", "a");
}

static void an_ignored_file_is_not_reached_by_name_or_link(G_GNUC_UNUSED void **state)
{
    shell("mkdir app; cd app; touch .env a; ln -s .env alias");
    assert_owned_equal(find("alias"), "alias");
    scratch_write("app/.dockerignore", ".*\n");
    assert_not_found(".env", ".dockerignore leaves it out");
    assert_not_found("alias", ".dockerignore leaves it out");
    assert_owned_equal(find("*"), "a");
}

static void rules_that_cannot_be_read_stop_the_build(G_GNUC_UNUSED void **state)
{
    shell("mkdir app; echo .env | iconv -t UTF-16 >app/.dockerignore");
    assert_not_found(".", "not UTF-8");
    shell("rm app/.dockerignore; mkfifo app/.dockerignore");
    assert_not_found(".", "is not a file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(matches_names_and_wildcards),
        scratch_test(takes_nothing_from_outside_the_folder),
        scratch_test(links_back_up_make_no_endless_search),
        scratch_test(follows_the_rules_of_dockerignore),
        scratch_test(an_ignored_file_is_not_reached_by_name_or_link),
        scratch_test(rules_that_cannot_be_read_stop_the_build),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
