/* What diff and apply share: the call, and the list of changes that it streams. */
#include "cli/changes.h"

#include "base/text.h"
#include "workspace/entry.h"

#include <stdio.h>

static json_t *describe(const TvMessage *entry)
{
    const char *path = tv_message_text(entry, "path");
    g_autofree char *quoted = tv_path_quote("", path);
    return json_pack("{so ss ss ss* ss*}", "path", tv_json_decode(path, strlen(path)), "quoted",
                     quoted, "status", tv_message_text(entry, "status"), "outcome",
                     tv_message_text(entry, "outcome"), "refusal",
                     tv_message_text(entry, "refusal"));
}

/* A guest wrote these bytes. On a terminal they could erase the lines that it wants unseen. */
static void print_visibly(char *bytes, size_t size)
{
    for (size_t at = 0; at < size;) {
        const size_t length = strcspn(bytes + at, "\t\n");
        const char separator = bytes[at + length];
        bytes[at + length] = '\0';
        g_autofree char *visible = tv_text_printable(bytes + at, SIZE_MAX);
        fputs(visible, stdout);
        at += length;
        if (at++ < size)
            fputs(separator ? (char[]){separator, '\0'} : "\\x00", stdout);
    }
}

/* Holds back the start of a character that the next piece ends. */
static void print_piece(GString *held, const TvMessage *piece)
{
    g_string_append_len(held, piece->bytes, piece->head.size);
    const char *end = held->str + held->len;
    const char *last = g_utf8_find_prev_char(held->str, end);
    const bool cut = last && g_utf8_get_char_validated(last, end - last) == (gunichar)-2;
    const gssize size = (cut ? last : end) - held->str;
    g_autoptr(GString) whole = g_string_new_len(held->str, size);
    print_visibly(whole->str, whole->len);
    g_string_erase(held, 0, size);
}

json_t *tv_cli_call_for_changes(const char *operation, json_t *arguments, char *const *operands,
                                json_t *changes, GError **error)
{
    json_t *paths = json_array();
    for (char *const *path = operands + 1; *path; path++)
        json_array_append_new(paths, tv_cli_word(*path));
    json_object_set_new(arguments, "paths", paths);
    json_object_set_new(arguments, "sandbox", tv_cli_word(operands[0]));
    g_autoptr(TvClient) client = tv_cli_start(operation, arguments, NULL, error);
    if (!client)
        return NULL;

    const bool to_terminal = isatty(STDOUT_FILENO);
    g_autoptr(GString) held = g_string_new(NULL);
    for (;;) {
        TV_AUTO_MESSAGE data = NULL;
        if (tv_stream_receive(tv_client_stream(client), TV_WAIT_FOREVER, &data) != TV_FLOW_OK)
            return tv_client_finish(client, error);
        if (data->head.lane == TV_LANE_ENTRY)
            json_array_append_new(changes, describe(data));
        else if (data->head.lane != TV_LANE_STDOUT)
            tv_client_accept(client, data);
        else if (to_terminal)
            print_piece(held, data);
        else
            fwrite(data->bytes, 1, data->head.size, stdout);
    }
}

void tv_cli_print_change(const json_t *change)
{
    printf("%c\t%s\n", g_ascii_toupper(*tv_json_text(change, "status")),
           tv_json_text(change, "quoted"));
}

void tv_cli_print_changes_json(json_t *result, json_t *changes)
{
    json_object_set(result, "changes", changes);
    tv_cli_print_json(result);
}
