/* One frame in memory, and the fields that a payload may hold. */
#include "wire/message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static TvMessage *resize(TvMessage *message, size_t size)
{
    message = realloc(message, sizeof *message + size + 1);
    if (!message)
        abort();
    message->head.size = (uint32_t)size;
    message->bytes[size] = '\0';
    return message;
}

TvMessage *tv_message_new(TvFrameType type, size_t size)
{
    TvMessage *message = resize(NULL, size);
    message->next = NULL;
    message->head = (TvFrameHead){.type = type, .size = (uint32_t)size};
    return message;
}

TvMessage *tv_message_data(TvLane lane, const void *bytes, size_t size)
{
    TvMessage *message = tv_message_new(TV_FRAME_DATA, size);
    message->head.lane = lane;
    if (size > 0)
        memcpy(message->bytes, bytes, size);
    return message;
}

TvMessage *tv_message_read(TvLane lane, int fd)
{
    TV_AUTO_MESSAGE message = tv_message_new(TV_FRAME_DATA, TV_CHUNK_MAX);
    message->head.lane = lane;
    const ssize_t size = read(fd, message->bytes, TV_CHUNK_MAX);
    return size < 0 ? NULL : resize(tv_message_steal(&message), (size_t)size);
}

void tv_message_clear(TvMessage **message)
{
    const int saved = errno;
    free(tv_message_steal(message));
    errno = saved;
}

void tv_message_add(TvMessage **message, const char *key, const char *value)
{
    if (!value)
        return;
    const size_t start = (*message)->head.size;
    const size_t size = strlen(key) + 1 + strlen(value) + 1;
    *message = resize(*message, start + size);
    stpcpy(stpcpy(stpcpy((*message)->bytes + start, key), "="), value);
}

void tv_message_add_number(TvMessage **message, const char *key, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    tv_message_add(message, key, digits);
}

const char *tv_message_next(const TvMessage *message, const char *key, const char *previous)
{
    const size_t length = strlen(key);
    const char *end = message->bytes + message->head.size;
    const char *field = previous ? previous + strlen(previous) + 1 : message->bytes;
    for (; field < end; field += strlen(field) + 1)
        if (strncmp(field, key, length) == 0 && field[length] == '=')
            return field + length + 1;
    return NULL;
}

const char *tv_message_text(const TvMessage *message, const char *key)
{
    return tv_message_next(message, key, NULL);
}

int64_t tv_message_number(const TvMessage *message, const char *key, int64_t otherwise)
{
    const char *digits = tv_message_text(message, key);
    if (!digits)
        return otherwise;
    char *end = NULL;
    const int saved = errno;
    errno = 0;
    const int64_t value = strtoll(digits, &end, 10);
    const bool valid = errno == 0 && end != digits && *end == '\0';
    errno = saved;
    return valid ? value : otherwise;
}

bool tv_message_says(const TvMessage *message, const char *key, const char *value)
{
    const char *text = tv_message_text(message, key);
    return text && strcmp(text, value) == 0;
}
