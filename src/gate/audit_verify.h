/* Checks an audit log's chain of hashes. */
#pragma once

#include "gate/audit_record.h"

typedef struct {
    TvAuditHead head;   /* the last record that is sound */
    int64_t recoveries; /* records of a torn line that was set aside */
    size_t unfinished;  /* bytes of a half-written last line, which were not checked */
} TvAuditSummary;

/* `known`, if given, is a head noted earlier, which the chain must pass through. A fault in the log
 * is TV_ERROR_DAMAGED, and names the first bad record; any other error leaves the question open. */
bool tv_audit_verify(int fd, const TvDigest *known, TvAuditSummary *summary, GError **error);
