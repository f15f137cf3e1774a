/* Turns the flags of `docker run` into toolvm's. */
#include "clients/line.h"

#define IGNORED "-[it]+|--(rm|init|interactive|tty|read-only|quiet)(=.*)?|-q"
#define IGNORED_WITH_VALUE                                                                         \
    "--(name|pull|platform|label|log-driver|cap-drop|security-opt|add-host|user|hostname|tmpfs|"   \
    "shm-size|pids-limit|stop-timeout)|-l|-u|-h"

static bool add_volume(TvLine *line, const char *source, const char *guest, bool writable,
                       GError **error)
{
    if (!source || !guest)
        return tv_fail(error, TV_ERROR_INVALID, "a volume of its container lacks a source");
    if (g_str_has_suffix(source, ".sock"))
        return tv_fail(error, TV_ERROR_DENIED, "it needs the host's socket %s", source);
    if (!tv_volume_name_is_valid(source))
        return tv_line_share(line, source, guest, writable, error);
    writable &= !line->how->read_only;
    line->has_files = true;
    tv_line_add(line, "--mount", "%s:%s%s", source, guest, writable ? ":rw" : "");
    tv_line_note(line, "gets toolvm's volume %s, which has none of the data of docker's", source);
    return true;
}

/* SOURCE:GUEST[:OPTIONS], where a variable may hold a colon. Podman's O discards what is written.
 */
static bool read_volume(TvLine *line, const char *value, GError **error)
{
    g_auto(GStrv) parts = g_regex_split_simple(":(?![^{]*\\})", value, G_REGEX_RAW, 0);
    const guint count = g_strv_length(parts);
    return add_volume(line, parts[0], count > 1 ? parts[1] : NULL,
                      count < 3 || !tv_text_fits(parts[2], "(.*,)?(ro|O)(,.*)?"), error);
}

static bool read_mount(TvLine *line, const char *value, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(value, ",", -1);
    const char *source = NULL;
    const char *guest = NULL;
    bool writable = true;
    for (char **part = parts; *part; part++) {
        if (tv_text_fits(*part, "(src|source)=.*"))
            source = strchr(*part, '=') + 1;
        if (tv_text_fits(*part, "(dst|destination|target)=.*"))
            guest = strchr(*part, '=') + 1;
        writable &=
            !tv_text_fits(*part, "(?i)(ro|readonly)(=(t|true|1))?|(rw|readwrite)=(f|false|0)");
    }
    return add_volume(line, source, guest, writable, error);
}

static void read_variable(const TvLine *line, const json_t *outer, const char *value)
{
    g_autofree char *name = g_strndup(value, strcspn(value, "="));
    const char *text = strchr(value, '=') ? strchr(value, '=') + 1 : tv_json_text(outer, name);
    /* In a VM it is localhost that can lead to the host. */
    g_autoptr(GString) moved = g_string_new(text);
    g_string_replace(moved, "host.docker.internal", "localhost", 0);
    json_object_set_new(line->env, name, text ? json_string(moved->str) : json_null());
}

static bool read_flag(TvLine *line, const json_t *outer, const char *flag, const char *value,
                      GError **error)
{
    if (!value)
        return tv_fail(error, TV_ERROR_INVALID, "docker's %s lacks its value", flag);
    if (tv_text_fits(flag, "-v|--volume"))
        return read_volume(line, value, error);
    if (g_str_equal(flag, "--mount"))
        return read_mount(line, value, error);
    if (tv_text_fits(flag, "-e|--env"))
        read_variable(line, outer, value);
    else if (tv_text_fits(flag, "-w|--workdir"))
        tv_line_add(line, "--workdir", "%s", value);
    else if (tv_text_fits(flag, "-m|--memory"))
        tv_line_add(line, "--memory", "%s", value);
    else if (g_str_equal(flag, "--entrypoint"))
        json_array_append_new(line->command, json_string(value));
    else if (tv_text_fits(flag, "--net(work)?"))
        line->is_offline = g_str_equal(value, "none");
    else if (g_str_equal(flag, "--cpus"))
        tv_line_add(line, flag, "%.0f", MAX(g_ascii_strtod(value, NULL), 1));
    else if (!tv_text_fits(flag, IGNORED_WITH_VALUE))
        return tv_fail(error, TV_ERROR_INVALID, "toolvm has nothing like docker's %s", flag);
    return true;
}

bool tv_line_read_docker(TvLine *line, GError **error)
{
    g_autoptr(json_t) words = g_steal_pointer(&line->command);
    g_autoptr(json_t) outer = g_steal_pointer(&line->env);
    line->command = json_array();
    line->env = json_object();
    size_t at = 1;
    at += g_strcmp0(tv_word(words, at), "container") == 0;
    if (g_strcmp0(tv_word(words, at++), "run") != 0)
        return tv_fail(error, TV_ERROR_INVALID, "of docker's commands, only `run` can move");
    const char *word = NULL;
    while (tv_text_fits(word = tv_word(words, at++), "-.+")) {
        if (tv_text_fits(word, IGNORED))
            continue;
        const size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
        g_autofree char *flag = g_strndup(word, length);
        const char *value =
            word[length] ? word + length + (word[length] == '=') : tv_word(words, at++);
        if (!read_flag(line, outer, flag, value, error))
            return false;
    }
    if (!word || !(line->proposal->image = tv_line_expand(line, word)))
        return tv_fail(error, TV_ERROR_INVALID, "its image is not known");
    line->is_image = true;
    tv_line_add(line, "--image", "%s", line->proposal->image);
    while (at < json_array_size(words))
        json_array_append(line->arguments, json_array_get(words, at++));
    return true;
}
