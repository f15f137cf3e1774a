/* Runs code in an interpreter that outlives the request. There is one for each language; requests
 * take turns at it, and the thread that started it stays until it has ended. */
#include "guest/driver.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define START_PATIENCE_MS 60000

/* Code that is still running after this many interrupts is killed with its interpreter. */
#define INTERRUPTS_MAX 5
#define INTERRUPT_INTERVAL_MS 1000

enum {
    LINK_SLOT, /* then stdout and stderr, at their lanes' numbers */
    EXIT_SLOT = 3,
    STREAM_SLOT,
    SLOT_COUNT
};

typedef struct {
    TvDriver driver;
    sem_t ended;
} Interpreter;

typedef struct {
    int turn; /* an eventfd, which holds a 1 while the seat is free */
    Interpreter *interpreter;
} Seat;

/* The wait for one reply. */
typedef struct {
    TvStream *stream;
    TvDriver *driver;
    bool starting;
    int64_t alarm_at;
    int interrupts;
    bool timed_out, killed, replied;
    char last_byte;
} Exchange;

static Seat seats[TV_LANGUAGE_COUNT];

static void make_seats(void)
{
    for (int i = 0; i < TV_LANGUAGE_COUNT; i++)
        seats[i].turn = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
}

static bool take_turn(TvJob *job, const Seat *seat, int64_t timeout)
{
    const TvWait wait = {.deadline_ms = tv_clock_ms() + timeout, .cancel_fd = -1};
    for (eventfd_t token = 0; eventfd_read(seat->turn, &token) < 0;) {
        struct pollfd fds[3] = {tv_stream_watch(job->stream), {seat->turn, POLLIN}};
        if (tv_stream_state(job->stream) != TV_FLOW_OK || tv_wait_poll(&wait, fds, 2) != TV_FLOW_OK)
            return tv_fault(&job->fault, 0,
                            "the interpreter is still busy with another call, so this code did "
                            "not run; try again when that call has ended");
    }
    return true;
}

/* Empty when there is nothing to read. At the end of the file it closes the descriptor. */
static TvMessage *read_from(int *fd, TvLane lane)
{
    TvMessage *chunk = tv_message_read(lane, *fd);
    if (chunk ? chunk->head.size == 0 : errno != EAGAIN)
        tv_fd_clear(fd);
    return chunk ? chunk : tv_message_data(lane, NULL, 0);
}

/* Waits for a slow host, and drops what a departed one has left unread. */
static int forward(Exchange *exchange, TvMessage *chunk)
{
    const int size = (int)chunk->head.size;
    if (size > 0)
        tv_stream_put(exchange->stream, TV_WAIT_FOREVER, tv_message_steal(&chunk));
    tv_message_clear(&chunk);
    return size;
}

static int forward_output(Exchange *exchange, TvLane lane)
{
    return forward(exchange, read_from(&exchange->driver->child.ends[lane], lane));
}

/* A reply is a list of fields, and ends with an empty one. */
static void forward_reply(Exchange *exchange)
{
    TvMessage *chunk = read_from(&exchange->driver->link, TV_LANE_BYTES);
    for (size_t i = 0; i < chunk->head.size && !exchange->replied; i++) {
        exchange->replied = !exchange->last_byte && !chunk->bytes[i];
        exchange->last_byte = chunk->bytes[i];
    }
    if (exchange->starting)
        tv_message_clear(&chunk);
    else
        forward(exchange, chunk);
}

/* What was printed before the reply, and no more: something else may print for ever. */
static void forward_rest(Exchange *exchange)
{
    for (int lane = TV_LANE_STDOUT; lane <= TV_LANE_STDERR; lane++) {
        int owed = 0;
        ioctl(exchange->driver->child.ends[lane], FIONREAD, &owed);
        for (int sent = 1; owed > 0 && sent > 0; owed -= sent)
            sent = forward_output(exchange, lane);
    }
}

static void insist(Exchange *exchange)
{
    exchange->alarm_at = tv_clock_ms() + INTERRUPT_INTERVAL_MS;
    exchange->killed = exchange->starting || ++exchange->interrupts > INTERRUPTS_MAX;
    if (exchange->killed)
        tv_cgroup_kill(&exchange->driver->child.group);
    else
        tv_driver_interrupt(exchange->driver);
}

static void step(Exchange *exchange)
{
    TvChild *child = &exchange->driver->child;
    struct pollfd fds[SLOT_COUNT + 1] = {
        [LINK_SLOT] = {exchange->driver->link, POLLIN},
        [TV_LANE_STDOUT] = {child->ends[STDOUT_FILENO], POLLIN},
        [TV_LANE_STDERR] = {child->ends[STDERR_FILENO], POLLIN},
        [EXIT_SLOT] = {child->exit_fd, POLLIN},
        [STREAM_SLOT] = tv_stream_watch(exchange->stream),
    };
    const bool wanted = tv_stream_state(exchange->stream) == TV_FLOW_OK;
    if (!wanted && !exchange->starting && !exchange->interrupts)
        insist(exchange);

    const TvWait wait = {.deadline_ms = exchange->alarm_at, .cancel_fd = -1};
    if (tv_wait_poll(&wait, fds, SLOT_COUNT) == TV_FLOW_TIMED_OUT) {
        exchange->timed_out = true;
        insist(exchange);
    }
    for (int lane = TV_LANE_STDOUT; lane <= TV_LANE_STDERR; lane++)
        if (fds[lane].revents)
            forward_output(exchange, lane);
    if (fds[LINK_SLOT].revents)
        forward_reply(exchange);
    else if (fds[EXIT_SLOT].revents)
        tv_child_wait(child);
}

static void vacate(Seat *seat)
{
    sem_post(&seat->interpreter->ended);
    seat->interpreter = NULL;
}

/* False when the interpreter has ended instead; the result then says how. */
static bool await_reply(TvJob *job, Seat *seat, bool starting, int64_t timeout)
{
    TvDriver *driver = &seat->interpreter->driver;
    Exchange exchange = {job->stream, driver, starting, tv_clock_ms() + timeout};
    while (driver->child.exit_fd >= 0 && (!exchange.replied || exchange.killed))
        step(&exchange);
    forward_rest(&exchange);

    if (exchange.timed_out)
        tv_message_add_number(&job->result, "timed_out", 1);
    if (driver->child.exit_fd >= 0)
        return true;
    tv_message_add(&job->result, "ended", exchange.killed ? "killed" : "exited");
    tv_child_describe(&driver->child, &job->result);
    vacate(seat);
    return false;
}

static void notice_earlier_end(TvJob *job, Seat *seat)
{
    TvChild *child = seat->interpreter ? &seat->interpreter->driver.child : NULL;
    if (child && poll(&(struct pollfd){child->exit_fd, POLLIN}, 1, 0) > 0) {
        tv_message_add_number(&job->result, "ended_earlier", 1);
        tv_child_wait(child);
        vacate(seat);
    }
}

static Interpreter *start_interpreter(TvJob *job, TvLanguage language)
{
    Interpreter *interpreter = malloc(sizeof *interpreter);
    if (!interpreter) {
        tv_fault_set(&job->fault, errno, "cannot start an interpreter");
    } else if (tv_driver_start(job, language, &interpreter->driver)) {
        sem_init(&interpreter->ended, 0, 0);
        return interpreter;
    }
    free(interpreter);
    return NULL;
}

/* Sets `started` when the caller must see a new interpreter to its end. */
static bool run_in_turn(TvJob *job, TvLanguage language, int64_t timeout, Interpreter **started)
{
    Seat *seat = &seats[language];
    const char *code = NULL;
    if (!tv_job_text(job, "code", &code))
        return false;
    notice_earlier_end(job, seat);
    if (seat->interpreter && tv_message_number(job->request, "reset", 0)) {
        tv_cgroup_kill(&seat->interpreter->driver.child.group);
        tv_child_wait(&seat->interpreter->driver.child);
        vacate(seat);
    }
    if (!seat->interpreter) {
        if (!(seat->interpreter = *started = start_interpreter(job, language)))
            return false;
        if (!await_reply(job, seat, true, START_PATIENCE_MS))
            return true;
    }
    if (!tv_flowing(tv_stream_state(job->stream), &job->fault))
        return false;
    if (!tv_driver_run(&seat->interpreter->driver, code))
        return tv_fault(&job->fault, errno, "cannot hand the code to the interpreter");
    await_reply(job, seat, false, timeout);
    return true;
}

bool tv_serve_run_code(TvJob *job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_seats);
    TvLanguage language = 0;
    const int64_t timeout = tv_message_number(job->request, "timeout_ms", START_PATIENCE_MS);
    if (!tv_language_of(job, &language) || !take_turn(job, &seats[language], timeout))
        return false;
    Interpreter *started = NULL;
    const bool ran = run_in_turn(job, language, timeout, &started);
    eventfd_write(seats[language].turn, 1);
    tv_job_conclude(job, ran);
    if (started) {
        while (sem_wait(&started->ended) < 0)
            continue;
        tv_driver_abandon(&started->driver);
        free(started);
    }
    return ran;
}
