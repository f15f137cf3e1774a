/* Works out all that a Dockerfile will do. */
#include "image/plan.h"

#include "base/json.h"
#include "image/words.h"

#include <limits.h>

#define SPACES " \t"
#define CHOWN "--chown="
#define USER_MAX 255

/* The default image sets these for its user, and they would be wrong for another. */
static const char *const PERSONAL[] = {"HOME", "USER", "LOGNAME"};

typedef struct {
    const TvImage *base;
    json_t *personal; /* those of the base's that no ENV has replaced */
    TvWordRules rules;
    TvStep *step;
} Planner;

static void step_free(void *data)
{
    TvStep *step = data;
    json_decref(step->settings);
    g_strfreev(step->words);
    g_free(step->target);
    g_free(step->owner);
    g_free(step);
}

void tv_plan_free(TvPlan *plan)
{
    g_ptr_array_unref(plan->steps);
    json_decref(plan->settings);
    g_free(plan);
}

/* NULL unless the text is a JSON list of strings. */
static GStrv read_list(const char *text)
{
    g_autoptr(json_t) list = *text == '[' ? json_loads(text, 0, NULL) : NULL;
    if (!list)
        return NULL;
    g_auto(GStrv) words = g_new0(char *, json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!(words[i] = g_strdup(json_string_value(json_array_get(list, i)))))
            return NULL;
    return g_steal_pointer(&words);
}

static bool refuse_flag(const char *text, const char *advice, GError **error)
{
    return tv_fail(error, TV_ERROR_INVALID, "toolvm does not know the flag %.*s; %s",
                   (int)MIN(strcspn(text, "=" SPACES), 40), text, advice);
}

static bool plan_run(const Planner *planner, const char *text, GError **error)
{
    if (g_str_has_prefix(text, "--"))
        return refuse_flag(text, "RUN takes none", error);
    GStrv list = read_list(text);
    planner->step->words =
        list ? list : g_strdupv((char **)(const char *[]){"/bin/sh", "-c", text, NULL});
    return *planner->step->words || tv_fail(error, TV_ERROR_INVALID, "RUN names no program");
}

static char *guest_path(const Planner *planner, const char *path, GError **error)
{
    g_autofree char *whole =
        g_canonicalize_filename(path, tv_json_text(planner->step->settings, "workdir"));
    if (*path && strlen(whole) < PATH_MAX)
        return g_steal_pointer(&whole);
    tv_set_error(error, TV_ERROR_INVALID, "the path is empty, or longer than Linux allows");
    return NULL;
}

static bool check_user(const char *user, GError **error)
{
    return (*user && *user != ':' && !strpbrk(user, SPACES) && strlen(user) <= USER_MAX) ||
           tv_fail(error, TV_ERROR_INVALID,
                   "write a user as USER or USER:GROUP, by name or number");
}

/* Reads the flags at *text, and moves past them. */
static bool plan_owner(const Planner *planner, const char **text, GError **error)
{
    g_autofree char *owner = g_strdup("0");
    while (g_str_has_prefix(*text, "--")) {
        if (!g_str_has_prefix(*text, CHOWN))
            return refuse_flag(*text, "COPY takes --chown alone", error);
        g_autofree char *flag = g_strndup(*text, strcspn(*text, SPACES));
        *text += strlen(flag) + strspn(*text + strlen(flag), SPACES);
        g_free(owner);
        owner = tv_words_join(&planner->rules, flag + strlen(CHOWN), error);
        if (!owner || !check_user(owner, error))
            return false;
    }
    /* A bare number stands for the group too. */
    planner->step->owner =
        g_strjoin(":", owner, owner[strspn(owner, G_CSET_DIGITS)] ? NULL : owner, NULL);
    return true;
}

static GStrv read_paths(const Planner *planner, const char *text, GError **error)
{
    g_auto(GStrv) paths = read_list(text);
    if (!paths)
        return tv_words_split(&planner->rules, text, error);
    size_t total = 0;
    for (char **path = paths; *path; path++) {
        char *filled = tv_words_join(&planner->rules, *path, error);
        if (!filled)
            return NULL;
        g_free(*path);
        *path = filled;
        if ((total += strlen(filled)) > TV_DOCKERFILE_BYTES_MAX) {
            tv_set_error(error, TV_ERROR_EXHAUSTED, "its paths are too long together");
            return NULL;
        }
    }
    return g_steal_pointer(&paths);
}

static bool plan_copy(const Planner *planner, const char *text, GError **error)
{
    TvStep *step = planner->step;
    if (!plan_owner(planner, &text, error) || !(step->words = read_paths(planner, text, error)))
        return false;
    const unsigned count = g_strv_length(step->words);
    if (count < 2)
        return tv_fail(error, TV_ERROR_INVALID, "COPY takes one source or more, and then a target");
    g_autofree char *target = g_steal_pointer(&step->words[count - 1]);
    g_autofree char *whole = guest_path(planner, target, error);
    if (!whole)
        return false;
    const bool is_folder = g_regex_match_simple("(^|/)\\.{0,2}$", target, 0, 0);
    step->target = g_strconcat(whole, is_folder && whole[1] ? "/" : "", NULL);
    return true;
}

/* Steps share an environment until one changes it. */
static json_t *env_to_change(const Planner *planner)
{
    json_t *env = json_copy(json_object_get(planner->step->settings, "env"));
    json_object_set_new(planner->step->settings, "env", env);
    return env;
}

/* Each is NAME=VALUE, even for the old form `ENV NAME the value`. */
static GStrv read_assignments(const Planner *planner, const char *text, GError **error)
{
    const size_t length = strcspn(text, "=" SPACES);
    if (text[length] == '=' || !text[length])
        return tv_words_split(&planner->rules, text, error);
    g_autofree char *written = g_strdup_printf("%.*s=%s", (int)length, text,
                                               text + length + strspn(text + length, SPACES));
    g_auto(GStrv) one = g_new0(char *, 2);
    *one = tv_words_join(&planner->rules, written, error);
    return *one ? g_steal_pointer(&one) : NULL;
}

static bool plan_env(const Planner *planner, const char *text, GError **error)
{
    g_auto(GStrv) assignments = read_assignments(planner, text, error);
    if (!assignments)
        return false;
    json_t *env = env_to_change(planner);
    for (char **name = assignments; *name; name++) {
        char *sign = strchr(*name, '=');
        if (!sign || sign == *name)
            return tv_fail(error, TV_ERROR_INVALID,
                           "ENV takes NAME=VALUE; quote a value that holds spaces");
        *sign = '\0';
        json_object_set_new(env, *name, json_string(sign + 1));
        json_object_del(planner->personal, *name);
    }
    return json_dumpb(env, NULL, 0, JSON_COMPACT) <= TV_PLAN_ENV_BYTES_MAX ||
           tv_fail(error, TV_ERROR_EXHAUSTED, "an image's variables may take %d KiB at most",
                   (int)(TV_PLAN_ENV_BYTES_MAX / TV_KIB));
}

static bool plan_workdir(const Planner *planner, const char *text, GError **error)
{
    g_autofree char *path = tv_words_join(&planner->rules, text, error);
    g_autofree char *whole = path ? guest_path(planner, path, error) : NULL;
    return whole &&
           json_object_set_new(planner->step->settings, "workdir", json_string(whole)) == 0;
}

static bool plan_user(const Planner *planner, const char *text, GError **error)
{
    g_autofree char *user = tv_words_join(&planner->rules, text, error);
    if (!user || !check_user(user, error))
        return false;
    json_object_set_new(planner->step->settings, "user", json_string(user));
    json_t *env = env_to_change(planner);
    json_object_update(env, planner->personal);
    const char *name = NULL;
    const json_t *value = NULL;
    if (!g_str_equal(user, planner->base->user))
        json_object_foreach (planner->personal, name, value)
            json_object_del(env, name);
    return true;
}

static json_t *find_personal(const TvImage *base)
{
    json_t *personal = json_object();
    if (g_strcmp0(tv_json_text(base->env, "LOGNAME"), base->user) == 0)
        for (size_t i = 0; i < G_N_ELEMENTS(PERSONAL); i++)
            json_object_set(personal, PERSONAL[i], json_object_get(base->env, PERSONAL[i]));
    return personal;
}

TvPlan *tv_plan_new(const TvDockerfile *dockerfile, const TvImage *base, GError **error)
{
    static bool (*const PLANNERS[])(const Planner *, const char *, GError **) = {
        [TV_INSTRUCTION_RUN] = plan_run,   [TV_INSTRUCTION_COPY] = plan_copy,
        [TV_INSTRUCTION_ENV] = plan_env,   [TV_INSTRUCTION_WORKDIR] = plan_workdir,
        [TV_INSTRUCTION_USER] = plan_user,
    };
    g_autoptr(TvPlan) plan = g_new(TvPlan, 1);
    *plan = (TvPlan){
        g_ptr_array_new_with_free_func(step_free),
        json_pack("{sO ss ss ss*}", "env", base->env, "user", base->user, "workdir", base->workdir,
                  "warm_up", base->warm_up),
    };
    g_autoptr(json_t) personal = find_personal(base);
    for (unsigned i = 0; i < dockerfile->instructions->len; i++) {
        const TvInstruction *instruction = dockerfile->instructions->pdata[i];
        TvStep *step = g_new(TvStep, 1);
        *step = (TvStep){instruction, json_copy(plan->settings)};
        g_ptr_array_add(plan->steps, step);
        const Planner planner = {
            base, personal, {json_object_get(plan->settings, "env"), dockerfile->escape}, step};
        if (!PLANNERS[instruction->kind](&planner, instruction->arguments, error)) {
            g_prefix_error(error, "line %u: ", instruction->line);
            return NULL;
        }
        json_object_update(plan->settings, step->settings);
    }
    return g_steal_pointer(&plan);
}
