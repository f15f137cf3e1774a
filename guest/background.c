/* Starts and lists background processes. The thread that starts one stays to collect its output. */
#include "guest/background.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

typedef struct Waiter {
    struct Waiter *next;
    int64_t id;
    int bell;
} Waiter;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TvBackground *table[TV_BACKGROUND_MAX]; /* oldest first */
static int count;
static int64_t last_id;
static Waiter *waiters;

void tv_background_lock(void)
{
    pthread_mutex_lock(&lock);
}

void tv_background_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

TvBackground *tv_background_of(TvJob *job)
{
    const int64_t id = tv_message_number(job->request, "process", 0);
    for (int i = 0; i < count; i++)
        if (table[i]->id == id)
            return table[i];
    tv_fault_set(&job->fault, 0, "%s process %" PRId64 "; list the processes to see their numbers",
                 id > 0 && id <= last_id ? "newer ones have taken the place of" : "there is no",
                 id);
    return NULL;
}

void tv_background_describe(const TvBackground *process, TvMessage **message)
{
    tv_message_add_number(message, "process", process->id);
    tv_message_add_number(message, "pid", process->child.pid);
    tv_message_add(message, "command", process->command);
    tv_message_add_number(message, "output_bytes", process->output.end);
    tv_message_add_number(message, "running", !process->ended);
    if (!process->ended)
        return;
    tv_child_describe_status(&process->child, message);
    tv_message_add(message, "limit", process->limit);
    tv_message_add_number(message, "timed_out", process->timed_out);
}

bool tv_background_await(TvJob *job, int64_t id, const TvWait *wait)
{
    TV_AUTO_FD bell = eventfd(0, EFD_CLOEXEC);
    Waiter waiter = {waiters, id, bell};
    waiters = &waiter;
    tv_background_unlock();
    struct pollfd fds[3] = {tv_stream_watch(job->stream), {bell, POLLIN}};
    const bool woken =
        tv_stream_state(job->stream) == TV_FLOW_OK && tv_wait_poll(wait, fds, 2) == TV_FLOW_OK;
    tv_background_lock();
    Waiter **link = &waiters;
    while (*link != &waiter)
        link = &(*link)->next;
    *link = waiter.next;
    return woken;
}

static void announce(const TvBackground *process)
{
    for (const Waiter *waiter = waiters; waiter; waiter = waiter->next)
        if (waiter->id == process->id)
            eventfd_write(waiter->bell, 1);
}

static int collect_once(TvBackground *process)
{
    int *fd = &process->child.ends[STDOUT_FILENO];
    const ssize_t size = tv_ring_fill(&process->output, *fd);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        tv_fd_clear(fd);
    return (int)size;
}

/* Whoever learns of the end must find all that was printed before it. */
static void note_end(TvBackground *process)
{
    int owed = 0;
    ioctl(process->child.ends[STDOUT_FILENO], FIONREAD, &owed);
    for (int got = 1; owed > 0 && got > 0; owed -= got)
        got = collect_once(process);
    tv_child_wait(&process->child);
    tv_fd_clear(&process->child.ends[STDIN_FILENO]);
    process->limit = tv_cgroup_limit_met(&process->child.group);
    process->ended = true;
}

/* Goes on after the end, for as long as descendants hold the output open. */
static void collect(TvBackground *process, int64_t timeout)
{
    TvChild *child = &process->child;
    TvWait wait = {.deadline_ms = timeout ? tv_clock_ms() + timeout : 0, .cancel_fd = -1};
    while (child->exit_fd >= 0 || child->ends[STDOUT_FILENO] >= 0) {
        struct pollfd fds[3] = {{child->ends[STDOUT_FILENO], POLLIN}, {child->exit_fd, POLLIN}};
        const bool overdue = tv_wait_poll(&wait, fds, 2) == TV_FLOW_TIMED_OUT;
        tv_background_lock();
        if (overdue) {
            tv_cgroup_kill(&child->group);
            process->timed_out = !process->ended;
            wait.deadline_ms = 0;
        }
        if (fds[0].revents)
            collect_once(process);
        if (fds[1].revents)
            note_end(process);
        announce(process);
        tv_background_unlock();
    }
    tv_background_lock();
    tv_child_abandon(child);
    process->collecting = false;
    tv_background_unlock();
}

/* Forgets the oldest one that is over, if the table is full. */
static bool make_room(TvJob *job)
{
    if (count < TV_BACKGROUND_MAX)
        return true;
    int oldest = 0;
    while (oldest < count && table[oldest]->collecting)
        oldest++;
    if (oldest == count)
        return tv_fault(&job->fault, 0, "%d background processes are running; kill one first",
                        TV_BACKGROUND_MAX);
    free(table[oldest]);
    count--;
    for (int i = oldest; i < count; i++)
        table[i] = table[i + 1];
    return true;
}

static TvBackground *start(TvJob *job)
{
    const char *command = NULL;
    if (!tv_job_text(job, "command", &command) || !make_room(job))
        return NULL;
    TvBackground *process = calloc(1, sizeof *process);
    if (!process) {
        tv_fault_set(&job->fault, errno, "cannot start a process");
    } else if (tv_child_start(job, &(TvChildOptions){.one_output = true}, &process->child)) {
        snprintf(process->command, sizeof process->command, "%s", command);
        tv_fd_clear(&process->child.ends[STDERR_FILENO]);
        process->id = ++last_id;
        process->collecting = true;
        tv_background_describe(process, &job->result);
        return table[count++] = process;
    }
    free(process);
    return NULL;
}

bool tv_serve_process_start(TvJob *job)
{
    const int64_t timeout = tv_message_number(job->request, "timeout_ms", 0);
    tv_background_lock();
    TvBackground *process = start(job);
    tv_background_unlock();
    if (!process)
        return false;
    tv_job_conclude(job, true);
    collect(process, timeout);
    return true;
}

bool tv_serve_process_list(TvJob *job)
{
    TvMessage *entries[TV_BACKGROUND_MAX];
    tv_background_lock();
    const int listed = count;
    for (int i = 0; i < listed; i++) {
        entries[i] = tv_message_data(TV_LANE_ENTRY, NULL, 0);
        tv_background_describe(table[i], &entries[i]);
    }
    tv_background_unlock();
    for (int i = 0; i < listed; i++)
        tv_stream_put(job->stream, TV_WAIT_FOREVER, entries[i]);
    return true;
}
