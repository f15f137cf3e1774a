/* The calls on a stream that wait. */
#include "wire/stream.h"

#include <limits.h>
#include <time.h>

int64_t tv_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool is_overdue(const TvWait *wait)
{
    return wait->deadline_ms && tv_clock_ms() >= wait->deadline_ms;
}

TvFlow tv_wait_check(const TvWait *wait)
{
    if (is_overdue(wait))
        return TV_FLOW_TIMED_OUT;
    struct pollfd cancel = {.fd = wait->cancel_fd, .events = POLLRDHUP};
    return cancel.fd >= 0 && poll(&cancel, 1, 0) > 0 ? TV_FLOW_CANCELLED : TV_FLOW_OK;
}

/* Turns patience into a deadline, so that a peer cannot renew it with frames that bring nothing. */
static TvWait starting_now(const TvWait *wait)
{
    TvWait fixed = {.deadline_ms = wait->deadline_ms, .cancel_fd = wait->cancel_fd};
    const int64_t limit = wait->patience_ms ? tv_clock_ms() + wait->patience_ms : 0;
    if (limit && (!fixed.deadline_ms || limit < fixed.deadline_ms))
        fixed.deadline_ms = limit;
    return fixed;
}

TvFlow tv_wait_poll(const TvWait *wait, struct pollfd *fds, size_t count)
{
    const TvWait fixed = starting_now(wait);
    fds[count] = (struct pollfd){.fd = fixed.cancel_fd, .events = POLLRDHUP};
    for (;;) {
        const int64_t left = fixed.deadline_ms ? fixed.deadline_ms - tv_clock_ms() : INT_MAX;
        if (left <= 0)
            return TV_FLOW_TIMED_OUT;
        if (poll(fds, count + 1, left >= INT_MAX ? -1 : (int)left) > 0)
            return fds[count].revents ? TV_FLOW_CANCELLED : TV_FLOW_OK;
    }
}

TvFlow tv_stream_receive(TvStream *stream, const TvWait *wait, TvMessage **data)
{
    *data = NULL;
    const TvWait fixed = starting_now(wait);
    TvFlow flow = is_overdue(wait) ? TV_FLOW_TIMED_OUT : TV_FLOW_OK;
    while (flow == TV_FLOW_OK) {
        struct pollfd fds[2] = {tv_stream_watch(stream)};
        flow = tv_stream_take(stream, data);
        if (flow != TV_FLOW_OK || *data)
            break;
        flow = tv_wait_poll(&fixed, fds, 1);
    }
    return flow;
}

TvFlow tv_stream_put(TvStream *stream, const TvWait *wait, TvMessage *data)
{
    const TvWait fixed = starting_now(wait);
    TvFlow flow = TV_FLOW_OK;
    while (flow == TV_FLOW_OK) {
        struct pollfd fds[2] = {tv_stream_watch(stream)};
        flow = tv_stream_state(stream);
        if (flow == TV_FLOW_OK && tv_stream_has_room(stream)) {
            tv_stream_send(stream, data);
            return TV_FLOW_OK;
        }
        if (flow == TV_FLOW_OK)
            flow = tv_wait_poll(&fixed, fds, 1);
    }
    tv_message_clear(&data);
    return flow;
}

TvFlow tv_stream_put_all(TvStream *stream, const TvWait *wait, TvLane lane, const void *bytes,
                         size_t size)
{
    for (size_t sent = 0; sent < size; sent += TV_CHUNK_MAX) {
        const size_t piece = size - sent < TV_CHUNK_MAX ? size - sent : TV_CHUNK_MAX;
        const TvFlow flow =
            tv_stream_put(stream, wait, tv_message_data(lane, (const char *)bytes + sent, piece));
        if (flow != TV_FLOW_OK)
            return flow;
    }
    return tv_stream_put(stream, wait, tv_message_data(lane, NULL, 0));
}

TvFlow tv_stream_await(TvStream *stream, const TvWait *wait)
{
    const TvWait fixed = starting_now(wait);
    for (;;) {
        TV_AUTO_MESSAGE data = NULL;
        const TvFlow flow = tv_stream_receive(stream, &fixed, &data);
        if (flow != TV_FLOW_OK)
            return flow;
    }
}
