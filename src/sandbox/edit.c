/* Replaces a piece of text in a sandbox's file. */
#include "sandbox/edit.h"

#include "sandbox/files.h"

#include <inttypes.h>

static const char *find(const GString *content, const char *from, const char *text)
{
    return memmem(from, (size_t)(content->str + content->len - from), text, strlen(text));
}

/* As "aa" does in "aaa", where either place may be meant. */
static bool overlaps_itself(const GString *content, const char *text)
{
    const char *first = find(content, content->str, text);
    return first && find(content, first + 1, text);
}

static GString *replace(const GString *content, const TvEdit *edit, int64_t *count, GError **error)
{
    g_autoptr(GString) edited = g_string_sized_new(content->len);
    const char *rest = content->str;
    *count = 0;
    for (const char *found = NULL;
         edited->len <= TV_EDIT_MAX && (found = find(content, rest, edit->old_text)); ++*count) {
        g_string_append_len(edited, rest, found - rest);
        g_string_append(edited, edit->new_text);
        rest = found + strlen(edit->old_text);
    }
    g_string_append_len(edited, rest, content->str + content->len - rest);
    if (*count == 1 && !edit->everywhere && overlaps_itself(content, edit->old_text))
        *count = 2;
    if (*count == 0)
        tv_set_error(error, TV_ERROR_INVALID,
                     "old_string is not in the file; read the file, and copy the text exactly, "
                     "with its spaces");
    else if (*count > 1 && !edit->everywhere)
        tv_set_error(error, TV_ERROR_INVALID,
                     "old_string is in the file %" PRId64 " times; add lines around it so that it "
                     "is there once, or set replace_all",
                     *count);
    else if (edited->len > TV_EDIT_MAX)
        tv_set_error(error, TV_ERROR_INVALID, "the file would exceed 4 MiB; use a command on it");
    else
        return g_steal_pointer(&edited);
    return NULL;
}

static char *with_crlf(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    return g_strjoinv("\r\n", lines);
}

GString *tv_edit_apply(const GString *content, const TvEdit *edit, int64_t *count, GError **error)
{
    const char *first_end = memchr(content->str, '\n', content->len);
    const bool is_crlf = first_end && first_end > content->str && first_end[-1] == '\r';
    if (!is_crlf || strchr(edit->old_text, '\r') || strchr(edit->new_text, '\r'))
        return replace(content, edit, count, error);
    g_autofree char *old_text = with_crlf(edit->old_text);
    g_autofree char *new_text = with_crlf(edit->new_text);
    const TvEdit fitted = {old_text, new_text, edit->everywhere};
    return replace(content, find(content, content->str, old_text) ? &fitted : edit, count, error);
}

static GMutex turns_lock;
static GCond turn_ended;
static GList *turns;

typedef char Turn;

static Turn *take_turn(const TvSandbox *sandbox, const char *path)
{
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    Turn *turn = g_strconcat(tv_sandbox_handle(sandbox), plain, NULL);
    TV_LOCKED(&turns_lock);
    while (g_list_find_custom(turns, turn, (GCompareFunc)g_strcmp0))
        g_cond_wait(&turn_ended, &turns_lock);
    turns = g_list_prepend(turns, turn);
    return turn;
}

static void end_turn(Turn *turn)
{
    TV_LOCKED(&turns_lock);
    turns = g_list_remove(turns, turn);
    g_cond_broadcast(&turn_ended);
    g_free(turn);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Turn, end_turn)

bool tv_edit_file(TvSandbox *sandbox, const TvRequester *by, const char *path, const TvEdit *edit,
                  int64_t *count, GError **error)
{
    G_GNUC_UNUSED g_autoptr(Turn) turn = take_turn(sandbox, path);
    int64_t size = 0;
    g_autoptr(GString) content = tv_files_read(sandbox, by, path, 0, TV_EDIT_MAX + 1, &size, error);
    if (content && content->len > TV_EDIT_MAX)
        return tv_fail(error, TV_ERROR_INVALID, "the file exceeds 4 MiB; use a command on it");
    g_autoptr(GString) edited = content ? tv_edit_apply(content, edit, count, error) : NULL;
    bool created = false;
    return edited && tv_files_write(sandbox, by, path, &(TvContent){edited->str, edited->len, -1},
                                    &created, error);
}
