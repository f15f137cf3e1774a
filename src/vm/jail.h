/* Runs a helper program with nothing but the host's libraries and what its plan names: no
 * capability, no network, no other process, and no life beyond the daemon's. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Whom a jail runs as when the daemon is root. Debian reserves this number, and names no user. */
#define TV_JAIL_UID 65533

typedef struct {
    /* Descriptors above 2 that become its stdin, stdout and stderr; -1 at first, for /dev/null. */
    int input, output, errors;
    /* Keeps the daemon's user even when that is root, for work on that user's files. */
    bool as_owner;
    /* Otherwise, whom it runs as when the daemon is root. Both start as TV_JAIL_UID. */
    uid_t uid;
    gid_t gid;
    bool uses_kvm;
    /* Limits, or 0 for none. Memory and CPUs need a delegated cgroup. */
    int64_t file_bytes_max;
    int64_t memory_mb;
    int64_t cpus;

    GPtrArray *options; /* bubblewrap's */
    GArray *passed;     /* of descriptors that the plan owns */
} TvJailPlan;

TvJailPlan *tv_jail_plan_new(void);
void tv_jail_plan_free(TvJailPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvJailPlan, tv_jail_plan_free)

/* Gives the jail a copy of the descriptor, and returns its number there. The jail can open that
 * file again for writing if its user may, so pass only what is the jail's own, or is sealed. */
int tv_jail_pass(TvJailPlan *plan, int fd);

/* Lets the jail read, and never change, a file of mode 0444. Returns its path there. */
char *tv_jail_share(TvJailPlan *plan, const char *path, GError **error);

/* Puts this program at TV_JAIL_SELF. */
#define TV_JAIL_SELF "/.self/toolvm"
bool tv_jail_share_self(TvJailPlan *plan, GError **error);

/* Adds options of bubblewrap's, such as binds. */
void tv_jail_options(TvJailPlan *plan, ...) G_GNUC_NULL_TERMINATED;

typedef struct TvJail TvJail;

/* argv[0] is TV_JAIL_SELF, or the name of one of the host's programs. That program must exit at
 * the end of its input, since a daemon that dies while a jail is being built cannot kill it. */
TvJail *tv_jail_start(TvJailPlan *plan, const char *const *argv, GError **error);

/* A descriptor that is readable once the program has exited. It is the jail's. */
int tv_jail_exit_fd(const TvJail *jail);

/* Kills whatever still runs, and waits until it is gone. Returns the program's exit status, which
 * is 128+N for signal N. */
int tv_jail_end(TvJail *jail);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvJail, tv_jail_end)

/* Whether a jail can be built here. The error holds the cure. */
bool tv_jail_check_host(GError **error);
