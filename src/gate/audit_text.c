/* Audit records as text that is safe for a terminal. */
#include "gate/audit_text.h"

#include "base/canonical.h"
#include "base/text.h"

#define FIELD_BYTES_MAX 300

static void append_field(GString *out, const char *before, const json_t *value, int width)
{
    g_autofree char *safe =
        tv_text_printable(json_is_string(value) ? json_string_value(value) : "-", FIELD_BYTES_MAX);
    g_string_append_printf(out, "%s%-*s", before, width, safe);
}

char *tv_audit_text_summary(const TvAuditRecord *record)
{
    const json_t *envelope = json_object_get(record->body, "envelope");
    const json_t *caller = json_object_get(envelope, "caller");
    const json_t *operation = json_object_get(envelope, "operation");
    const json_t *outcome = json_object_get(envelope, "outcome");

    GString *out = g_string_new(NULL);
    g_string_printf(out, "%6" G_GINT64_FORMAT, record->head.seq);
    append_field(out, "  ", json_object_get(record->body, "time"), 0);
    append_field(out, "  ", json_object_get(caller, "tenant"), 0);
    append_field(out, "/", json_object_get(caller, "subject"), 0);
    append_field(out, "  ", json_object_get(caller, "door"), 3);
    append_field(out, "  ", operation ? operation : json_object_get(envelope, "phase"), 15);
    append_field(out, "  ", outcome ? outcome : json_object_get(envelope, "decision"), 5);

    size_t index = 0;
    const json_t *handle = NULL;
    json_array_foreach (json_object_get(record->body, "handles"), index, handle)
        append_field(out, "  ", handle, 0);
    const json_t *answers = json_object_get(record->body, "answers");
    if (answers)
        g_string_append_printf(out, "  (answers %.16g)", json_number_value(answers));
    const json_t *torn = json_object_get(envelope, "torn");
    if (torn)
        append_field(out, "  a torn line was moved to ", json_object_get(torn, "file"), 0);
    const json_t *target = json_object_get(envelope, "target");
    if (target)
        append_field(out, "  ", target, 0);
    const json_t *reason = json_object_get(envelope, "reason");
    if (reason)
        append_field(out, "  ", reason, 0);
    const json_t *name = NULL;
    json_array_foreach (json_object_get(envelope, "exposed"), index, name)
        append_field(out, index ? "," : "  exposed: ", name, 0);
    return g_strchomp(g_string_free(out, false));
}

char *tv_audit_text_json(const TvAuditRecord *record)
{
    g_autoptr(json_t) whole = json_copy(record->body);
    json_object_set_new(whole, "hash", json_string(record->head.hash.hex));
    g_autoptr(GString) canonical = g_string_new(NULL);
    tv_canonical_append(canonical, whole);

    /* JSON leaves DEL, C1 controls and direction marks as they are. */
    GString *out = g_string_sized_new(canonical->len);
    for (const char *at = canonical->str; *at; at = g_utf8_next_char(at)) {
        const gunichar character = g_utf8_get_char(at);
        if (g_unichar_isprint(character)) {
            g_string_append_unichar(out, character);
            continue;
        }
        g_autofree gunichar2 *units = g_ucs4_to_utf16(&character, 1, NULL, NULL, NULL);
        for (const gunichar2 *unit = units; *unit; unit++)
            g_string_append_printf(out, "\\u%04x", *unit);
    }
    return g_string_free(out, false);
}
