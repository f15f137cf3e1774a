/* Reads an audit log line by line. */
#include "gate/audit_reader.h"

#include "base/text.h"
#include "gate/audit_record.h"

struct TvAuditReader {
    int fd;
    bool is_file;
    bool drained;
    int64_t left; /* lines that start past this many more bytes came after the reader did */
    int64_t lines;
    size_t unfinished;
    size_t start, end; /* of the unread bytes in the buffer */
    char buffer[TV_AUDIT_LINE_MAX];
};

TvAuditReader *tv_audit_reader_new(int fd)
{
    TvAuditReader *reader = g_new0(TvAuditReader, 1);
    struct stat status;
    reader->fd = fd;
    reader->is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    reader->left = reader->is_file ? status.st_size : INT64_MAX;
    return reader;
}

static bool refill(TvAuditReader *reader, GError **error)
{
    const size_t pending = reader->end - reader->start;
    if (pending == sizeof reader->buffer)
        return tv_fail(error, TV_ERROR_DAMAGED,
                       "line %" G_GINT64_FORMAT " is no record: it is longer than %d bytes",
                       reader->lines + 1, TV_AUDIT_LINE_MAX);

    /* The writer takes back a write that fails, so a file's half line is read again, not kept. */
    const size_t kept = reader->is_file ? 0 : pending;
    memmove(reader->buffer, reader->buffer + reader->start, kept);
    if (reader->is_file && lseek(reader->fd, -(off_t)pending, SEEK_CUR) < 0)
        return tv_fail_errno(error, "cannot read the audit log");
    const ssize_t count = read(reader->fd, reader->buffer + kept, sizeof reader->buffer - kept);
    if (count < 0)
        return tv_fail_errno(error, "cannot read the audit log");
    reader->start = 0;
    reader->end = kept + (size_t)count;
    reader->drained = reader->end <= pending;
    return true;
}

static TvAuditLine take(TvAuditReader *reader, size_t size, bool has_newline)
{
    TvAuditLine line = {reader->buffer + reader->start, size, ++reader->lines};
    reader->start += size + has_newline;
    reader->left -= (int64_t)size + 1;
    if (line.number == 1 && size >= strlen(TV_BOM) &&
        memcmp(line.bytes, TV_BOM, strlen(TV_BOM)) == 0) {
        line.bytes += strlen(TV_BOM);
        line.size -= strlen(TV_BOM);
    }
    return line;
}

static bool is_blank(const TvAuditLine *line)
{
    for (size_t i = 0; i < line->size; i++)
        if (!g_ascii_isspace(line->bytes[i]))
            return false;
    return true;
}

static bool is_half_written(const TvAuditLine *line)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(TvAuditRecord) record = tv_audit_record_parse(line->bytes, line->size, &problem);
    return !record && problem->code == TV_ERROR_INVALID;
}

bool tv_audit_reader_next(TvAuditReader *reader, TvAuditLine *line, GError **error)
{
    while (reader->left > 0) {
        const char *bytes = reader->buffer + reader->start;
        const size_t pending = reader->end - reader->start;
        const char *newline = memchr(bytes, '\n', pending);
        if (!newline && !reader->drained) {
            if (!refill(reader, error))
                return false;
            continue;
        }
        *line = take(reader, newline ? (size_t)(newline - bytes) : pending, newline);
        if (!newline)
            reader->left = 0;
        if (is_blank(line))
            continue;
        if (newline || !is_half_written(line))
            return true;
        reader->unfinished = line->size;
    }
    *line = (TvAuditLine){0};
    return true;
}

size_t tv_audit_reader_unfinished(const TvAuditReader *reader)
{
    return reader->unfinished;
}

void tv_audit_reader_free(TvAuditReader *reader)
{
    g_free(reader);
}
