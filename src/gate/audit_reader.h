/* Reads an audit log line by line, in bounded memory, while a daemon may be appending to it. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct TvAuditReader TvAuditReader;

typedef struct {
    const char *bytes; /* without the newline; valid until the next read; NULL at the end */
    size_t size;
    int64_t number;
} TvAuditLine;

/* Reads as far as the file reaches now, or to the end of a pipe. The descriptor is borrowed. */
TvAuditReader *tv_audit_reader_new(int fd);

/* The next line that is not blank. One past the limit of length is TV_ERROR_DAMAGED. */
bool tv_audit_reader_next(TvAuditReader *reader, TvAuditLine *line, GError **error);

/* At the end: the size of a last line that was left out because it is half written. */
size_t tv_audit_reader_unfinished(const TvAuditReader *reader);

void tv_audit_reader_free(TvAuditReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvAuditReader, tv_audit_reader_free)
