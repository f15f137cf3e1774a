/* Finds the parts of a JSON text without decoding them. */
#include "proto/span.h"

#include <string.h>

bool tv_nesting_step(TvNesting *nesting, char byte)
{
    if (nesting->in_string) {
        nesting->in_string = nesting->escaped || byte != '"';
        nesting->escaped = !nesting->escaped && byte == '\\';
        return false;
    }
    if (byte == '{' || byte == '[')
        nesting->depth++;
    else if ((byte == '}' || byte == ']') && nesting->depth > 0)
        nesting->depth--;
    nesting->in_string = byte == '"';
    return !nesting->in_string;
}

TvSpan tv_span_trim(TvSpan text)
{
    while (text.size > 0 && g_ascii_isspace(text.bytes[0])) {
        text.bytes++;
        text.size--;
    }
    while (text.size > 0 && g_ascii_isspace(text.bytes[text.size - 1]))
        text.size--;
    return text;
}

TvSpan tv_span_enter(TvSpan container)
{
    const TvSpan text = tv_span_trim(container);
    return text.size > 0 ? (TvSpan){text.bytes + 1, text.size - 1} : text;
}

bool tv_span_next(TvSpan *rest, TvSpan *part)
{
    TvNesting nesting = {.depth = 1};
    for (size_t i = 0; i < rest->size; i++) {
        const char byte = rest->bytes[i];
        if (!tv_nesting_step(&nesting, byte))
            continue;
        const bool is_last = nesting.depth == 0;
        if (is_last || (nesting.depth == 1 && (byte == ',' || byte == ':'))) {
            *part = tv_span_trim((TvSpan){rest->bytes, i});
            *rest = (TvSpan){rest->bytes + i + 1, is_last ? 0 : rest->size - i - 1};
            return part->size > 0;
        }
    }
    return false;
}

TvSpan tv_span_member(TvSpan object, const char *key)
{
    const TvSpan text = tv_span_trim(object);
    if (text.size == 0 || text.bytes[0] != '{')
        return (TvSpan){0};

    g_autoptr(json_t) wanted = json_string(key);
    TvSpan rest = tv_span_enter(text);
    TvSpan name;
    TvSpan value;
    while (tv_span_next(&rest, &name) && tv_span_next(&rest, &value)) {
        g_autoptr(json_t) found = tv_span_scalar(name);
        if (json_equal(found, wanted))
            return value;
    }
    return (TvSpan){0};
}

size_t tv_span_count_values(TvSpan text)
{
    TvNesting nesting = {0};
    size_t count = 1;
    for (size_t i = 0; i < text.size; i++) {
        const char byte = text.bytes[i];
        count += tv_nesting_step(&nesting, byte) && (byte == ',' || byte == '[' || byte == '{');
    }
    return count;
}

json_t *tv_span_scalar(TvSpan text)
{
    if (text.size == 0)
        return NULL;
    const char first = text.bytes[0];
    if (first != '"' && first != '-' && !g_ascii_isdigit(first))
        return NULL;
    /* jansson lets a NUL byte after a number pass. */
    if (memchr(text.bytes, '\0', text.size))
        return NULL;
    return json_loadb(text.bytes, text.size,
                      JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
}
