/* Keeps the start and the end of output of any length. */
#include "sandbox/capture.h"

#include "base/json.h"

#include <inttypes.h>

#define HALF (TV_CAPTURE_MAX / 2)
#define CONTINUATIONS_MAX 3

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

size_t tv_whole_characters(const char *bytes, size_t size)
{
    for (size_t back = 1; back <= MIN(size, CONTINUATIONS_MAX); back++) {
        const char *start = bytes + size - back;
        if (!is_continuation(*start))
            return (size_t)(g_utf8_next_char(start) - start) > back ? size - back : size;
    }
    return size;
}

void tv_capture_add(TvCapture *capture, const char *bytes, size_t size)
{
    if (!capture->kept)
        capture->kept = g_string_new(NULL);
    g_string_append_len(capture->kept, bytes, (gssize)size);
    if (capture->kept->len > TV_CAPTURE_MAX) {
        const size_t excess = capture->kept->len - TV_CAPTURE_MAX;
        g_string_erase(capture->kept, HALF, (gssize)excess);
        capture->dropped += (int64_t)excess;
    }
}

json_t *tv_capture_text(const TvCapture *capture, int64_t *omitted)
{
    const GString *kept = capture->kept;
    if (!kept || !capture->dropped)
        return kept ? tv_json_decode(kept->str, kept->len) : json_string("");

    const size_t head = tv_whole_characters(kept->str, HALF);
    size_t tail = HALF;
    while (tail < HALF + CONTINUATIONS_MAX && is_continuation(kept->str[tail]))
        tail++;
    const int64_t gap = capture->dropped + (int64_t)(tail - head);
    *omitted += gap;
    g_autoptr(GString) text = g_string_new_len(kept->str, (gssize)head);
    g_string_append_printf(text, "\n[... %" PRId64 " bytes omitted ...]\n", gap);
    g_string_append_len(text, kept->str + tail, (gssize)(kept->len - tail));
    return tv_json_decode(text->str, text->len);
}

void tv_capture_clear(TvCapture *capture)
{
    if (capture->kept)
        g_string_free(capture->kept, true);
    *capture = (TvCapture){0};
}
