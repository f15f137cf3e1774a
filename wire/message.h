/* One frame in memory, and the fields that a payload may hold. docs/frames.md is the format. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TV_WIRE_VERSION 1

#define TV_CHUNK_MAX ((size_t)64 * 1024)
#define TV_REQUEST_MAX ((size_t)1024 * 1024)
#define TV_RESULT_MAX ((size_t)16 * 1024)
#define TV_CONTROL_MAX ((size_t)256)
#define TV_NOTE_MAX ((size_t)512)

/* How many of a guest's connections may wait for the host's answer. */
#define TV_KNOCKS_MAX 256

typedef enum {
    TV_FRAME_HELLO = 1,
    TV_FRAME_OPEN,
    TV_FRAME_DATA,
    TV_FRAME_CREDIT,
    TV_FRAME_CONTROL,
    TV_FRAME_CLOSE,
    TV_FRAME_PING,
    TV_FRAME_PONG,
    TV_FRAME_HOLD,
    TV_FRAME_HELD,
    TV_FRAME_RELEASE,
    TV_FRAME_NOTE,
} TvFrameType;

/* The kinds of data that share a stream, in order. An empty frame ends a lane. */
typedef enum {
    TV_LANE_STDIN,
    TV_LANE_STDOUT,
    TV_LANE_STDERR,
    TV_LANE_BYTES,
    TV_LANE_ENTRY,
    TV_LANE_JSON,
    TV_LANE_NOTICE,
} TvLane;

typedef struct {
    uint8_t type;
    uint8_t lane;
    uint16_t reserved;
    uint32_t stream;
    uint32_t size;
} TvFrameHead;

/* The head and the bytes lie as they do on the wire. A NUL follows the bytes. */
typedef struct TvMessage {
    struct TvMessage *next;
    TvFrameHead head;
    char bytes[];
} TvMessage;

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are little-endian");
_Static_assert(offsetof(TvMessage, bytes) == offsetof(TvMessage, head) + 12, "no padding");

/* Like GLib, these abort when memory runs out. The payload is left unset. */
TvMessage *tv_message_new(TvFrameType type, size_t size);
TvMessage *tv_message_data(TvLane lane, const void *bytes, size_t size);

/* One read of at most a chunk: empty at the end of the file, NULL with errno on failure. */
TvMessage *tv_message_read(TvLane lane, int fd);

/* Frees the message, if any, and sets the pointer to NULL. */
void tv_message_clear(TvMessage **message);
#define TV_AUTO_MESSAGE __attribute__((cleanup(tv_message_clear))) TvMessage *

static inline TvMessage *tv_message_steal(TvMessage **message)
{
    TvMessage *stolen = *message;
    *message = NULL;
    return stolen;
}

/* Appends the field "key=value". A NULL value adds nothing. */
void tv_message_add(TvMessage **message, const char *key, const char *value);
void tv_message_add_number(TvMessage **message, const char *key, int64_t value);

/* The key's first value, or the one after `previous`; NULL when there is none. */
const char *tv_message_text(const TvMessage *message, const char *key);
const char *tv_message_next(const TvMessage *message, const char *key, const char *previous);
int64_t tv_message_number(const TvMessage *message, const char *key, int64_t otherwise);
bool tv_message_says(const TvMessage *message, const char *key, const char *value);
