/* Scratch files and expected errors, for unit tests. */
#pragma once

#include "unit.h"

#include <fcntl.h>

#include "base/file.h"

/* Checks the error's code and message, then clears it for the next use. */
#define assert_refused(error, expected_code, part)                                                 \
    do {                                                                                           \
        if (!(error))                                                                              \
            fail_msg("no error, where \"%s\" was due", (part));                                    \
        assert_contains((error) ? (error)->message : "", (part));                                  \
        assert_true(g_error_matches((error), TV_ERROR, (expected_code)));                          \
        g_clear_error(&(error));                                                                   \
    } while (0)

/* Checks and frees a string. */
#define assert_owned_equal(owned, expected)                                                        \
    do {                                                                                           \
        g_autofree char *actual_ = (owned);                                                        \
        assert_non_null(actual_);                                                                  \
        assert_string_equal(actual_, (expected));                                                  \
    } while (0)

static inline TvDraft *scratch_new(void)
{
    TvDraft *folder = tv_draft_new(g_get_tmp_dir(), NULL);
    assert_non_null(folder);
    return folder;
}

/* Writes in place; `how` is O_TRUNC or O_APPEND. */
static inline void scratch_put(const char *path, int how, const void *bytes, size_t size)
{
    g_autofd int fd = tv_file_open(path, O_WRONLY | O_CREAT | how, NULL);
    assert_true(fd >= 0 && tv_file_write(fd, bytes, size));
}

static inline void scratch_write(const char *path, const char *text)
{
    scratch_put(path, O_TRUNC, text, strlen(text));
}

static inline char *scratch_read(const char *path)
{
    g_autoptr(GBytes) content = tv_file_load(path, G_MAXINT, NULL);
    assert_non_null(content);
    GString *text =
        g_string_new_len(g_bytes_get_data(content, NULL), (gssize)g_bytes_get_size(content));
    return g_string_free(text, false);
}

/* JSON written with ' for ". */
static inline json_t *json_of(const char *text)
{
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    json_t *value = json_loads(quoted, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    assert_non_null(value);
    return value;
}

static inline void assert_json(const json_t *value, const char *expected)
{
    g_autoptr(json_t) wanted = json_of(expected);
    if (!json_equal(value, wanted))
        fail_msg("%s is not %s", json_dumps(value, JSON_ENCODE_ANY), expected);
}
