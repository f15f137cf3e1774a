/* `toolvm audit`: reads the log from its file, with or without a daemon. */
#include "gate/audit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/places.h"
#include "base/text.h"
#include "cli/cli.h"
#include "gate/audit_reader.h"
#include "gate/audit_suggest.h"
#include "gate/audit_text.h"
#include "gate/audit_verify.h"

/* `file` is NULL for this user's own log, which is empty until the first call, or "-" for stdin. */
static int open_log(const char *file, GError **error)
{
    if (file)
        return g_str_equal(file, "-") ? dup(STDIN_FILENO) : tv_file_open(file, O_RDONLY, error);
    g_autofree char *state = tv_place_state();
    g_autofree char *path = tv_audit_path(state);
    if (access(path, F_OK) == 0 || errno != ENOENT)
        return tv_file_open(path, O_RDONLY, error);
    tv_cli_say("there is no audit log at %s", path);
    return tv_file_open("/dev/null", O_RDONLY, error);
}

typedef struct {
    bool json;
    const char *sandbox;
    int64_t last; /* -1 for all */
    bool damaged;
    TvSuggestions *suggestions; /* takes the records in place of stdout, unless NULL */
} Listing;

static TvAuditRecord *parse_or_report(Listing *listing, const TvAuditLine *line)
{
    g_autoptr(GError) error = NULL;
    TvAuditRecord *record = tv_audit_record_parse(line->bytes, line->size, &error);
    if (!record) {
        tv_cli_say("line %" PRId64 " is left out: %s; run `toolvm audit verify`", line->number,
                   error->message);
        listing->damaged = true;
    }
    return record;
}

static bool is_wanted(Listing *listing, const TvAuditLine *line)
{
    if (!listing->sandbox)
        return true;
    g_autoptr(TvAuditRecord) record = parse_or_report(listing, line);
    const json_t *handles = record ? json_object_get(record->body, "handles") : NULL;
    for (size_t i = 0; i < json_array_size(handles); i++)
        if (g_strcmp0(json_string_value(json_array_get(handles, i)), listing->sandbox) == 0)
            return true;
    return false;
}

static void print_line(Listing *listing, const TvAuditLine *line)
{
    g_autoptr(TvAuditRecord) record = parse_or_report(listing, line);
    if (!record)
        return;
    if (listing->suggestions) {
        tv_suggestions_add(listing->suggestions, record);
        return;
    }
    g_autofree char *text =
        listing->json ? tv_audit_text_json(record) : tv_audit_text_summary(record);
    puts(text);
}

/* One block for g_free, with the bytes behind the struct. */
static TvAuditLine *copy_line(const TvAuditLine *line)
{
    TvAuditLine *copy = g_malloc(sizeof *copy + line->size);
    *copy = (TvAuditLine){memcpy(copy + 1, line->bytes, line->size), line->size, line->number};
    return copy;
}

static bool list_records(Listing *listing, int fd, GError **error)
{
    g_autoptr(TvAuditReader) reader = tv_audit_reader_new(fd);
    GQueue latest = G_QUEUE_INIT;
    TvAuditLine line;
    bool read = true;
    while (!ferror(stdout) && (read = tv_audit_reader_next(reader, &line, error)) && line.bytes) {
        if (!is_wanted(listing, &line))
            continue;
        if (listing->last < 0) {
            print_line(listing, &line);
            continue;
        }
        g_queue_push_tail(&latest, copy_line(&line));
        if (latest.length > listing->last)
            g_free(g_queue_pop_head(&latest));
    }
    for (const GList *kept = latest.head; kept && read; kept = kept->next)
        print_line(listing, kept->data);
    g_queue_clear_full(&latest, g_free);
    return read;
}

static void print_suggestions(const TvSuggestions *suggestions, bool json)
{
    g_autoptr(json_t) list = tv_suggestions_list(suggestions);
    g_autofree char *yaml = tv_suggestions_yaml(list);
    if (json)
        tv_cli_print_json(list);
    else if (json_array_size(list))
        fputs(yaml, stdout);
    else
        tv_cli_say("these records hold no refusal that a rule would lift");
    if (tv_suggestions_dropped(suggestions))
        tv_cli_say("%" PRId64 " refusals past the first %d rules are left out; pick some with "
                   "--sandbox or --last",
                   tv_suggestions_dropped(suggestions), TV_SUGGESTIONS_MAX);
}

static int run_log(int argc, char **argv)
{
    Listing listing = {.last = -1};
    const char *last = NULL;
    bool suggest = false;
    const TvOption options[] = {
        {"json", 0, NULL, "print each record whole, as a line of JSON", .flag = &listing.json},
        {"last", 'n', "N", "print only the last N records", .text = &last},
        {"sandbox", 0, "HANDLE", "print only this sandbox's records", .text = &listing.sandbox},
        {"suggest-rules", 0, NULL, "print the rules that would allow what was refused",
         .flag = &suggest},
        {0},
    };
    const TvUsage usage = {"audit log [FLAGS] [FILE]",
                           "Prints the records of the audit log, or of FILE, oldest first.",
                           options, .max_operands = 1};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    if (last && !g_ascii_string_to_signed(last, 10, 0, INT64_MAX, &listing.last, NULL)) {
        tv_cli_say("-n takes a number of records, such as 20, not \"%s\"", last);
        return TV_EXIT_FAILED;
    }

    g_autoptr(GError) error = NULL;
    g_autoptr(TvSuggestions) suggestions = suggest ? tv_suggestions_new() : NULL;
    listing.suggestions = suggestions;
    g_autofd int fd = open_log(operands[0], &error);
    if (fd < 0 || !list_records(&listing, fd, &error))
        return tv_cli_fail(error);
    if (suggestions)
        print_suggestions(suggestions, listing.json);
    return listing.damaged ? TV_EXIT_FAULT_FOUND : 0;
}

static void print_verdict(const TvAuditSummary *summary, const GError *fault, bool json)
{
    if (json) {
        g_autoptr(json_t) verdict =
            json_pack("{sb sI ss sI sI ss*}", "ok", !fault, "records",
                      (json_int_t)summary->head.seq, "head", summary->head.hash.hex, "recoveries",
                      (json_int_t)summary->recoveries, "unfinished_bytes",
                      (json_int_t)summary->unfinished, "fault", fault ? fault->message : NULL);
        tv_cli_print_json(verdict);
        return;
    }
    if (fault) {
        tv_cli_say("the audit log fails its check: %s", fault->message);
        return;
    }
    printf("ok: %" PRId64 " record%s, head %s\n", summary->head.seq,
           summary->head.seq == 1 ? "" : "s", summary->head.hash.hex);
    if (summary->recoveries)
        tv_cli_say("torn lines that were set aside: %" PRId64
                   "; the log's recovery records name their files",
                   summary->recoveries);
    if (summary->unfinished)
        tv_cli_say("the last %zu bytes were not checked: they are being written, or were torn",
                   summary->unfinished);
}

static int run_verify(int argc, char **argv)
{
    bool json = false;
    const char *head = NULL;
    const TvOption options[] = {
        {"head", 0, "HASH", "require a head that `toolvm audit head` printed", .text = &head},
        {"json", 0, NULL, "print the verdict as JSON", .flag = &json},
        {0},
    };
    const TvUsage usage = {
        "audit verify [FLAGS] [FILE]",
        "Checks the chain of hashes in the audit log, or in FILE (- for stdin),\n"
        "and exits with 1 at the first bad record. Only --head can show that\n"
        "the log was cut short or rewritten.",
        options, .max_operands = 1};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    TvDigest known;
    g_autofree char *pasted = head ? g_strstrip(g_ascii_strdown(head, -1)) : NULL;
    if (head && !tv_digest_parse(pasted, &known)) {
        tv_cli_say("--head takes the 64 hex digits that `toolvm audit head` prints");
        return TV_EXIT_FAILED;
    }

    g_autoptr(GError) error = NULL;
    g_autofd int fd = open_log(operands[0], &error);
    if (fd < 0)
        return tv_cli_fail(error);
    TvAuditSummary summary;
    const bool sound = tv_audit_verify(fd, head ? &known : NULL, &summary, &error);
    if (!sound && error->code != TV_ERROR_DAMAGED)
        return tv_cli_fail(error);
    print_verdict(&summary, error, json);
    return sound ? 0 : TV_EXIT_FAULT_FOUND;
}

static int run_head(int argc, char **argv)
{
    bool json = false;
    const TvOption options[] = {
        {"json", 0, NULL, "print the record's number and hash as JSON", .flag = &json},
        {0},
    };
    const TvUsage usage = {
        "audit head [FLAGS]",
        "Prints the last record's hash. Keep it on another machine, and give it\n"
        "to `toolvm audit verify --head` later.",
        options};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    g_autoptr(GError) error = NULL;
    g_autofd int fd = open_log(NULL, &error);
    if (fd < 0)
        return tv_cli_fail(error);
    TvAuditHead head;
    off_t end = 0;
    if (!tv_audit_record_find_last(fd, lseek(fd, 0, SEEK_END), &head, &end, &error)) {
        g_prefix_error(&error, "the audit log: ");
        return tv_cli_fail(error);
    }
    /* A head that is kept elsewhere must not be one that a power cut can still take back. */
    (void)fdatasync(fd);
    g_autoptr(json_t) both =
        json_pack("{sI ss}", "seq", (json_int_t)head.seq, "hash", head.hash.hex);
    if (json)
        tv_cli_print_json(both);
    else
        puts(head.hash.hex);
    return 0;
}

static void export_line(const TvAuditLine *line, bool to_terminal)
{
    if (to_terminal) {
        g_autofree char *text = g_strndup(line->bytes, line->size);
        g_autofree char *safe = tv_text_printable(text, line->size);
        puts(safe);
    } else if (fwrite(line->bytes, 1, line->size, stdout) == line->size) {
        putchar('\n');
    }
}

static int run_export(int argc, char **argv)
{
    const TvUsage usage = {
        "audit export > FILE",
        "Copies the audit log's lines to stdout, as they are and up to the last\n"
        "whole one, for `toolvm audit verify FILE` or an auditor's own tools."};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    g_autoptr(GError) error = NULL;
    g_autofd int fd = open_log(NULL, &error);
    if (fd < 0)
        return tv_cli_fail(error);
    g_autoptr(TvAuditReader) reader = tv_audit_reader_new(fd);
    const bool to_terminal = isatty(STDOUT_FILENO);
    TvAuditLine line;
    while (!ferror(stdout) && tv_audit_reader_next(reader, &line, &error) && line.bytes)
        export_line(&line, to_terminal);
    return error ? tv_cli_fail(error) : 0;
}

int tv_cli_audit(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(int argc, char **argv);
    } ACTIONS[] = {
        {"log", run_log}, {"verify", run_verify}, {"head", run_head}, {"export", run_export}};
    static const TvUsage USAGE = {"audit log|verify|head|export [FLAGS]",
                                  "Reads the audit log. Each of these has its own --help.\n\n"
                                  "  log      print the records\n"
                                  "  verify   check that none was changed, removed or moved\n"
                                  "  head     print the last record's hash\n"
                                  "  export   copy the log to stdout",
                                  .min_operands = 1, .max_operands = TV_OPERANDS_ANY,
                                  .command_at = 1};
    int status = 0;
    g_auto(GStrv) words = tv_cli_parse(&USAGE, argc, argv, &status);
    if (!words)
        return status;

    for (size_t i = 0; i < G_N_ELEMENTS(ACTIONS); i++) {
        if (g_str_equal(words[0], ACTIONS[i].name)) {
            g_free(words[0]);
            words[0] = g_strconcat("audit ", ACTIONS[i].name, NULL);
            return ACTIONS[i].run((int)g_strv_length(words), words);
        }
    }
    tv_cli_say("unknown command audit %s; usage: toolvm %s", words[0], USAGE.synopsis);
    return TV_EXIT_FAILED;
}
