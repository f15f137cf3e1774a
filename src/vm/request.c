/* Requests to a VM's agent. */
#include "vm/internal.h"

#include "base/text.h"

#include <sys/random.h>

/* A boot is slow under emulation on a busy host. */
#define GREETING_PATIENCE_MS 180000
#define WARM_UP_MS 60000
#define COMPLAINT_MAX 1024

/* A guest's clock drifts by a few parts in a million, and stands still while the host sleeps. */
#define CLOCK_TRUSTED_US (10 * G_TIME_SPAN_MINUTE)
#define CLOCK_JUMP_MAX_US (50 * G_TIME_SPAN_MILLISECOND)

TvMessage *tv_request_new(const char *service)
{
    TvMessage *request = tv_message_new(TV_FRAME_OPEN, 0);
    tv_message_add(&request, "do", service);
    return request;
}

static TvStream *open_stream(TvVm *vm, TvMessage *request, GError **error)
{
    TvStream *stream = tv_channel_open(vm->channel, request);
    if (!stream && errno == E2BIG)
        tv_set_error(error, TV_ERROR_INVALID,
                     "the arguments and variables exceed 1 MiB; put large data in a file");
    else if (!stream)
        tv_set_error(error, TV_ERROR_EXHAUSTED,
                     "too many calls are under way in this sandbox; wait for one to end");
    return stream;
}

TvStream *tv_vm_ask(TvVm *vm, TvMessage *request, GError **error)
{
    vm->used = true;
    return open_stream(vm, request, error);
}

bool tv_vm_is_unused(const TvVm *vm)
{
    return !vm->used;
}

/* The agent gives these for a process or context that it lacks, or has no room for. */
static TvErrorCode code_for(int64_t number)
{
    if (number == ESRCH)
        return TV_ERROR_NOT_FOUND;
    return number == EMFILE ? TV_ERROR_EXHAUSTED : TV_ERROR_GUEST;
}

bool tv_vm_check(TvVm *vm, const TvStream *stream, TvFlow flow, GError **error)
{
    if (flow == TV_FLOW_BROKEN)
        return tv_fail(error, TV_ERROR_ENDED, "%s", tv_vm_await_fate(vm));
    if (flow == TV_FLOW_CANCELLED)
        return tv_fail_cancelled(error);
    if (flow != TV_FLOW_CLOSED)
        return tv_fail(error, TV_ERROR_TIMED_OUT,
                       "the guest did not finish in time; try again, or use a new sandbox");

    const TvMessage *result = tv_stream_result(stream);
    if (tv_message_number(result, "ok", 0))
        return true;
    const char *complaint = tv_message_text(result, "error");
    g_autofree char *quoted = tv_text_printable(
        complaint && *complaint ? complaint : "the guest gave up, and gave no reason",
        COMPLAINT_MAX);
    const int64_t number = tv_message_number(result, "errno", 0);
    return tv_fail(error, code_for(number), "%s%s", quoted,
                   number == ENOSPC ? "; the sandbox's disk is full, so remove files from it" : "");
}

bool tv_vm_do(TvVm *vm, TvMessage *request, int64_t patience_ms, GError **error)
{
    TV_AUTO_STREAM stream = tv_vm_ask(vm, request, error);
    const TvWait wait = {.patience_ms = patience_ms, .cancel_fd = -1};
    return stream && tv_vm_check(vm, stream, tv_stream_await(stream, &wait), error);
}

static bool greet(TvVm *vm, TvFrameType type, GError **error)
{
    uint8_t seed[32];
    char seed_digits[2 * sizeof seed + 1];
    if (getrandom(seed, sizeof seed, 0) != sizeof seed)
        return tv_fail_errno(error, "cannot get random bytes");
    tv_text_hex(seed, sizeof seed, seed_digits);

    TvMessage *hello = tv_request_new("hello");
    hello->head.type = type;
    tv_message_add(&hello, "seed", seed_digits);
    tv_message_add_number(&hello, "time_us", g_get_real_time());
    TV_AUTO_STREAM stream = open_stream(vm, hello, error);
    const TvWait wait = {.patience_ms = GREETING_PATIENCE_MS, .cancel_fd = -1};
    if (!stream || !tv_vm_check(vm, stream, tv_stream_await(stream, &wait), error))
        return false;
    return tv_message_number(tv_stream_result(stream), "version", 0) == TV_WIRE_VERSION ||
           tv_fail(error, TV_ERROR_DAMAGED, "its agent is of another version");
}

bool tv_vm_greet(TvVm *vm, GError **error)
{
    vm->greeted_real_us = g_get_real_time();
    vm->greeted_monotonic_us = g_get_monotonic_time();
    return greet(vm, TV_FRAME_HELLO, error);
}

bool tv_vm_keeps_time(const TvVm *vm)
{
    const int64_t waited = g_get_monotonic_time() - vm->greeted_monotonic_us;
    const int64_t jump = g_get_real_time() - vm->greeted_real_us - waited;
    return waited < CLOCK_TRUSTED_US && ABS(jump) < CLOCK_JUMP_MAX_US;
}

bool tv_vm_set_clock(TvVm *vm, GError **error)
{
    return greet(vm, TV_FRAME_OPEN, error);
}

/* The image may lack the program, the user or the folder, and that does no harm. */
static bool try_command(TvVm *vm, TvMessage *request, GError **error)
{
    tv_message_add_number(&request, "timeout_ms", WARM_UP_MS);
    g_autoptr(GError) failure = NULL;
    if (tv_vm_do(vm, request, 2 * (int64_t)WARM_UP_MS, &failure) || failure->code == TV_ERROR_GUEST)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

bool tv_vm_warm(TvVm *vm, const char *command, GError **error)
{
    TvMessage *request = tv_request_new("exec");
    tv_message_add(&request, "arg", "/bin/sh");
    tv_message_add(&request, "arg", "-c");
    tv_message_add(&request, "arg", command);
    tv_message_add(&request, "cwd", "/");
    return try_command(vm, request, error);
}

bool tv_vm_rehearse(TvVm *vm, const TvHabits *habits, GError **error)
{
    TvMessage *request = tv_request_new("exec");
    g_autofree char *path = habits->path ? g_strconcat("PATH=", habits->path, NULL) : NULL;
    tv_message_add(&request, "arg", "true");
    tv_message_add(&request, "env", path);
    tv_message_add(&request, "cwd", habits->workdir);
    tv_message_add(&request, "user", habits->user);
    return try_command(vm, request, error);
}
