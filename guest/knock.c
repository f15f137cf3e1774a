/* The connections that wait for the host's answer. */
#include "guest/knock.h"

#include "guest/agent.h"
#include "wire/relay.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

/* An answered one stays until its place is needed, so that a late copy of its SYN is known. */
typedef struct {
    int64_t id; /* 0 once it is answered */
    TvAttempt attempt;
} Knock;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Knock knocks[TV_KNOCKS_MAX];
static int64_t last_id;

static bool is_known(const TvAttempt *attempt)
{
    for (size_t i = 0; i < TV_KNOCKS_MAX; i++)
        if (knocks[i].attempt.sequence == attempt->sequence &&
            knocks[i].attempt.from.sin6_port == attempt->from.sin6_port)
            return true;
    return false;
}

/* 0 when there is no room. The program then repeats its SYN, as for any busy server. */
static int64_t enter(const TvAttempt *attempt)
{
    for (size_t tries = 0; tries < TV_KNOCKS_MAX; tries++) {
        Knock *knock = &knocks[++last_id % TV_KNOCKS_MAX];
        if (!knock->id) {
            *knock = (Knock){last_id, *attempt};
            return last_id;
        }
    }
    return 0;
}

void tv_knock(TvChannel *channel, const TvAttempt *attempt, const char *host)
{
    pthread_mutex_lock(&lock);
    const int64_t id = is_known(attempt) ? 0 : enter(attempt);
    if (id) {
        TvMessage *note = tv_message_new(TV_FRAME_NOTE, 0);
        tv_message_add_number(&note, "knock", id);
        tv_message_add(&note, "host", host);
        tv_message_add_number(&note, "port", ntohs(attempt->to.sin6_port));
        tv_channel_tell(channel, note);
    }
    pthread_mutex_unlock(&lock);
}

static bool take(const TvMessage *answer, TvAttempt *attempt)
{
    const int64_t id = tv_message_number(answer, "knock", 0);
    Knock *knock = &knocks[(uint64_t)id % TV_KNOCKS_MAX];
    pthread_mutex_lock(&lock);
    const bool waits = id && knock->id == id;
    if (waits) {
        *attempt = knock->attempt;
        knock->id = 0;
    }
    pthread_mutex_unlock(&lock);
    return waits;
}

bool tv_knock_hear(const TvMessage *note, __attribute__((unused)) void *data)
{
    TvAttempt attempt;
    if (take(note, &attempt))
        tv_handshake_refuse(&attempt);
    return true;
}

void tv_knocks_forget(void)
{
    pthread_mutex_lock(&lock);
    /* Looking first spares a fresh copy of a template these pages. */
    if (last_id)
        memset(knocks, 0, sizeof knocks);
    pthread_mutex_unlock(&lock);
}

bool tv_serve_connection(TvJob *job)
{
    TvAttempt attempt;
    if (!take(job->request, &attempt))
        return tv_fault(&job->fault, 0, "no such connection waits");
    TV_AUTO_FD fd = tv_handshake_accept(&attempt);
    if (fd < 0) {
        tv_fault_set(&job->fault, errno, "the program no longer waits");
        tv_handshake_refuse(&attempt);
        return false;
    }
    tv_relay(job->stream, fd, TV_WAIT_FOREVER);
    return true;
}
