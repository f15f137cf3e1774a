/* Turns the members of a request's body into an operation's arguments. */
#include "doors/e2b/options.h"

#include "base/text.h"

#define QUOTED_MAX 64

/* What it should have been, or NULL. */
static const char *misfit(TvE2bKind kind, const json_t *value)
{
    switch (kind) {
    case TV_E2B_TEXT:
        return json_is_string(value) ? NULL : "a string";
    case TV_E2B_WHOLE:
        return json_is_integer(value) && json_integer_value(value) >= 0 ? NULL
                                                                        : "a whole number, from 0";
    case TV_E2B_TEXTS:
        return tv_json_is_texts(value) ? NULL : "a list of strings";
    case TV_E2B_OBJECT:
        return json_is_object(value) ? NULL : "an object";
    case TV_E2B_FLAG:
    case TV_E2B_KEEPS_MEMORY:
        break;
    }
    return json_is_boolean(value) ? NULL : "true or false";
}

/* To allow nothing is to ask for a protection. */
static bool asks_nothing(const char *name, const json_t *value)
{
    if (g_str_has_prefix(name, "allow"))
        return false;
    return json_is_false(value) || (json_is_object(value) && !json_object_size(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

static bool take(const TvE2bRequest *request, const TvE2bOption *option, const json_t *value,
                 json_t *arguments)
{
    const char *wanted = misfit(option->kind, value);
    if (wanted) {
        tv_e2b_refuse(request, 400, "`%s` must be %s", option->name, wanted);
        return false;
    }
    if (option->kind == TV_E2B_KEEPS_MEMORY && json_is_false(value)) {
        tv_e2b_refuse_unsupported(request, "keeping the files without the memory");
        return false;
    }
    if (option->argument)
        json_object_set(arguments, option->argument, (json_t *)value);
    return true;
}

bool tv_e2b_options_take(const TvE2bRequest *request, const json_t *given, const TvE2bOption *known,
                         json_t *arguments)
{
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)given, name, value) {
        const TvE2bOption *option = known;
        while (option->name && !g_str_equal(option->name, name))
            option++;
        if (json_is_null(value) || (!option->name && asks_nothing(name, value)))
            continue;
        if (!option->name) {
            g_autofree char *quoted = tv_text_printable(name, QUOTED_MAX);
            g_autofree char *what = g_strconcat("the option `", quoted, "`", NULL);
            tv_e2b_refuse_unsupported(request, what);
            return false;
        }
        if (!take(request, option, value, arguments))
            return false;
    }
    return true;
}

json_t *tv_e2b_options_read(const TvE2bRequest *request, const TvE2bOption *known)
{
    g_autoptr(json_t) body = tv_e2b_read_json(request);
    g_autoptr(json_t) arguments = json_pack("{ss}", "sandbox", request->parts[0]);
    return body && tv_e2b_options_take(request, body, known, arguments)
               ? g_steal_pointer(&arguments)
               : NULL;
}
