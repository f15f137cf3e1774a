/* Checks an audit log's chain of hashes. */
#include "gate/audit_verify.h"

#include <inttypes.h>

#include "base/json.h"
#include "gate/audit_reader.h"

static bool comes_later(TvAuditReader *reader, int64_t seq)
{
    TvAuditLine line;
    while (tv_audit_reader_next(reader, &line, NULL) && line.bytes) {
        g_autoptr(TvAuditRecord) record = tv_audit_record_parse(line.bytes, line.size, NULL);
        if (record && record->head.seq == seq)
            return true;
    }
    return false;
}

static bool check_order(TvAuditReader *reader, int64_t due, int64_t found, GError **error)
{
    if (found == due)
        return true;
    if (found < due)
        return tv_fail(error, TV_ERROR_DAMAGED,
                       "record %" PRId64 " is repeated: it stands where record %" PRId64 " is due",
                       found, due);
    if (comes_later(reader, due))
        return tv_fail(error, TV_ERROR_DAMAGED,
                       "record %" PRId64 " is out of order: record %" PRId64 " comes before it",
                       due, found);
    return tv_fail(error, TV_ERROR_DAMAGED,
                   "record %" PRId64 " was removed: the log skips to record %" PRId64, due, found);
}

static bool check_link(const TvAuditHead *before, const TvAuditRecord *record, GError **error)
{
    if (g_str_equal(record->previous.hex, before->hash.hex))
        return true;
    if (before->seq == 0)
        return tv_fail(error, TV_ERROR_DAMAGED, "record 1 was edited: it does not start a chain");
    return tv_fail(error, TV_ERROR_DAMAGED,
                   "record %" PRId64 " is not the one that record %" PRId64
                   " followed: one of them was replaced, or edited and hashed again",
                   before->seq, record->head.seq);
}

static bool check_line(TvAuditReader *reader, const TvAuditLine *line, TvAuditSummary *summary,
                       GError **error)
{
    const int64_t due = summary->head.seq + 1;
    g_autoptr(GError) problem = NULL;
    g_autoptr(TvAuditRecord) record = tv_audit_record_parse(line->bytes, line->size, &problem);
    /* A version that is unknown here may be an edit too, so it never passes. */
    if (!record)
        return tv_fail(error, TV_ERROR_DAMAGED, "record %" PRId64 " cannot be read: %s", due,
                       problem->message);
    const TvDigest hash = tv_digest_json(record->body);
    if (!g_str_equal(hash.hex, record->head.hash.hex))
        return tv_fail(error, TV_ERROR_DAMAGED,
                       "record %" PRId64 " was edited: it does not match its hash", due);
    if (!check_order(reader, due, record->head.seq, error) ||
        !check_link(&summary->head, record, error))
        return false;

    summary->head = record->head;
    const char *phase = tv_json_text(json_object_get(record->body, "envelope"), "phase");
    summary->recoveries += g_strcmp0(phase, TV_AUDIT_PHASE_RECOVERY) == 0;
    return true;
}

bool tv_audit_verify(int fd, const TvDigest *known, TvAuditSummary *summary, GError **error)
{
    *summary = (TvAuditSummary){.head = tv_audit_origin()};
    g_autoptr(TvAuditReader) reader = tv_audit_reader_new(fd);
    bool reached = !known;
    for (;;) {
        reached = reached || g_str_equal(known->hex, summary->head.hash.hex);
        TvAuditLine line;
        if (!tv_audit_reader_next(reader, &line, error))
            return false;
        if (!line.bytes)
            break;
        if (!check_line(reader, &line, summary, error)) {
            g_prefix_error(error, "line %" PRId64 ": ", line.number);
            return false;
        }
    }
    summary->unfinished = tv_audit_reader_unfinished(reader);
    return reached || tv_fail(error, TV_ERROR_DAMAGED,
                              "no record has the given head: the log was truncated after record "
                              "%" PRId64 ", or rewritten, or the head is another log's",
                              summary->head.seq);
}
