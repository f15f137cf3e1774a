/* The inside of instances, for the files of this folder.
 *
 * One lock guards the tables, and is never held across a wait. A step that waits, such as a start,
 * claims its instance instead. */
#pragma once

#include "sandbox/hosted.h"
#include "servers/instance.h"
#include "servers/instance/conduit.h"
#include "servers/instance/survey.h"

#define TV_INSTANCES_STOPPING "the daemon is stopping; try again"

struct TvInstances {
    TvSandboxes *sandboxes;
    char *shelf;
    char *logs;
    GThread *minder;
    GThreadPool *tenders;

    GMutex lock;
    GCond released;
    GCond closing_changed;
    GHashTable *audiences; /* by owner and name; they last */
    GPtrArray *instances;
    GQueue parked;      /* of calls that wait for a client's input, oldest first */
    GHashTable *vetted; /* the marks that are being vetted */
    bool closing;
};

/* What vetting found out about one server with one set of settings. */
typedef struct {
    char *introduction;
    bool is_warm;          /* there is a snapshot in which it runs */
    int64_t written_bytes; /* by then */
} TvProfile;

typedef struct {
    TvInstances *all;
    TvServerSpec *spec;
    TvDigest key;
    char *mark;
    TvAudience *audience;

    /* Under the lock: */
    TvDialogue *dialogue; /* the conduit's */
    int start_fd;         /* closing it gives up the start that is under way; or -1 */
    _Atomic int users;    /* a pause reads it without the lock */
    int64_t used_at, idle_ms;
    bool claimed;
    bool tended;        /* the minder has it in hand */
    bool is_up;         /* its VM runs */
    bool is_abandoned;  /* its last listener has left */
    bool is_superseded; /* the same server was since called with other settings or content */

    /* Under the claim: */
    TvSandbox *sandbox;
    TvConduit *conduit;
    TvProfile *profile;
    char *introduction;    /* of the process that runs */
    bool keeps_process;    /* one that is found in the sandbox may go on */
    int64_t written_bytes; /* before its first call; -1 once it is known to have files */
    int64_t compared;      /* the dialogue's changes at the last comparison; -1 if one is due */
    int64_t started_at, retry_at;
    int crashes;
} TvInstance;

/* instance.c */

TvAudience *tv_instances_audience(TvInstances *all, const TvRequester *by, const char *name);

/* A use of an instance, which keeps it from being put away. */
typedef TvInstance TvUse;
TvUse *tv_instance_use(TvInstances *all, const TvRequester *by, const TvHosted *hosted,
                       GError **error);
void tv_instance_leave(TvUse *instance);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvUse, tv_instance_leave)

/* A claim that lasts as long as its variable. NULL if the wait for it is given up. */
typedef TvInstance TvInstanceClaim;
TvInstanceClaim *tv_instance_claim(TvInstance *instance, const TvWait *wait);
void tv_instance_release(TvInstanceClaim *instance);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvInstanceClaim, tv_instance_release)

TvInstance *tv_instance_ref(TvInstance *instance);
void tv_instance_unref(TvInstance *instance);

/* shelf.c */

/* "KEY/SETTINGS", which names a profile, its snapshot and its sandboxes. */
char *tv_shelf_mark(const TvHosted *hosted);

/* What a newer toolvm has kept under this key must not be replaced. */
bool tv_shelf_check_known(const TvInstances *all, const TvDigest *key, GError **error);

bool tv_shelf_put(TvInstances *all, const TvRequester *by, const TvHosted *hosted,
                  TvSandbox *installed, const TvCommand *command, GError **error);

typedef struct {
    TvCommand command;
    json_t *record;
} TvShelvedCommand;

bool tv_shelf_command(TvInstances *all, const TvDigest *key, TvShelvedCommand *shelved,
                      GError **error);
void tv_shelved_command_clear(TvShelvedCommand *shelved);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TvShelvedCommand, tv_shelved_command_clear)

/* NULL if there is none that can be used. */
TvProfile *tv_shelf_profile(TvInstances *all, const char *mark);
bool tv_shelf_put_profile(TvInstances *all, const char *mark, const TvProfile *profile,
                          GError **error);
void tv_profile_free(TvProfile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvProfile, tv_profile_free)

/* Removes all that is under a key, or a mark. */
void tv_shelf_remove(TvInstances *all, const char *name);

/* vet.c */

/* Vets it, if these settings have not been. */
TvProfile *tv_vet_profile(TvInstances *all, const TvRequester *by, const TvHosted *hosted,
                          GError **error);

/* life.c */

/* A reference to the dialogue with a process that runs, and whose offer has been compared; and in
 * *sandbox, one to where it runs. A start goes on when its caller gives up, or a server that is
 * slower than its client is patient would never run. */
TvDialogue *tv_instance_ready(TvInstance *instance, const TvRequester *by,
                              const TvInstanceHooks *hooks, TvSandbox **sandbox, GError **error);

/* Compares the offer if the server has said that it changed, and that takes little time. */
void tv_instance_follow_changes(TvInstance *instance, const TvRequester *by,
                                const TvInstanceHooks *hooks);

/* The rest is called under the claim. */

/* Notes the end of a process that has ended by itself. */
void tv_instance_reap(TvInstance *instance);

/* Pauses it as it is. */
void tv_instance_pause(TvInstance *instance);

/* For one whose clients have left: pauses it if it has files to keep, and else discards it. */
void tv_instance_put_away(TvInstance *instance);

void tv_instance_discard(TvInstance *instance);

/* minder.c */

void tv_minder_start(TvInstances *all);
void tv_minder_stop(TvInstances *all);

/* request.c */

/* Gives up the parked calls that have expired, or whose clients have left. */
void tv_parked_sweep(TvInstances *all);
