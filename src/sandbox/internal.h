/* The inside of sandboxes, for the files of this folder.
 *
 * One lock guards all that changes, and is never held across a wait. A step that waits, such as a
 * pause, claims its sandbox instead. Only an end needs no claim to begin: it kills the VM, which
 * makes the claim's holder give up. */
#pragma once

#include "base/file.h"
#include "base/seal.h"
#include "base/store.h"
#include "sandbox/access.h"
#include "sandbox/mounts.h"
#include "sandbox/network.h"
#include "sandbox/network/life.h"
#include "sandbox/quota.h"
#include "vm/pool.h"
#include "vm/spare.h"
#include "vm/templates.h"

typedef enum {
    TV_STATE_STARTING,
    TV_STATE_RUNNING,
    TV_STATE_PAUSED,
    /* Its ends: */
    TV_STATE_EXPIRED,
    TV_STATE_FAILED,
    TV_STATE_LOST,
    TV_STATE_DESTROYED,
} TvState;

/* A pause that no one asked for takes its turn: only a few of those are written at once. */
typedef enum {
    TV_OUT_OF_TURN,
    TV_IN_TURN,
} TvPace;

/* All zero for a sandbox that has none. It changes under the lock, and but for `holders`, under
 * the claim too. */
typedef struct {
    json_t *terms;
    json_t *holders; /* see keys.c */
    int64_t term_ms;
    int64_t limit_at; /* past which no renewal goes */
    bool is_parked;
} TvLease;

struct TvSandbox {
    TvSandboxes *all;
    TvHandle handle;
    TvSandboxKind kind;
    TvMakeup *makeup;
    char *folder;
    TvNetwork *network;
    bool is_offline; /* whatever its rules say */

    /* Under the lock: */
    TvState state;
    char *reason; /* for its end, as a clause */
    int64_t created_at, expires_at, ended_at;
    TvLease lease;
    TvIsolation isolation;
    TvDigest template_digest; /* of the base that it was last saved on, or restored from */
    int64_t paused_bytes;
    bool claimed;
    int claimants; /* who wait for the claim */
    bool tended;   /* the keeper has it in hand */
    int errands;
    TvAccess *access;
    int64_t used_at, next_look; /* by tv_clock_ms */
    int64_t metered_at;         /* the same; 0 while it has no VM */
    _Atomic int64_t metered_bytes;

    /* Read under the lock or the claim, and changed under both: */
    TvVm *vm;
    TvGrant *mounted; /* today's grant, whose mounts that VM was given */
    bool has_base;

    /* Under the claim: */
    TvTemplate *template;
    TvMounts *mounts;
    bool dozing; /* its CPUs are stopped */
    int64_t looked_at, cpu_us;
};

typedef struct {
    TvHandle handle;
    char *name;
    TvMakeup *makeup;
    TvBase base;
    int64_t created_at;
    int64_t bytes;
    bool is_verified; /* since this daemon began */
    TvHandle origin;  /* the sandbox that it was taken of */
} TvSnapshot;

struct TvSandboxes {
    char *state;
    char *drafts;
    TvStore *store;
    TvVault *vault;
    TvTally *tally;
    TvTemplates *templates;
    TvPool *pool;
    TvSpare *spare;
    GThread *keeper;
    GThreadPool *tenders;
    TvWarden *warden;
    TvSealKey seed; /* see keys.c */
    bool has_seed;

    GMutex lock;
    GCond released;
    GCond closing_changed;
    GHashTable *sandboxes; /* by handle */
    GPtrArray *snapshots;
    GHashTable *volume_sizes; /* by tenant; see quota.c */
    json_t *other_bytes;      /* by tenant; see tv_quota_hold */
    int64_t idle_pause_ms, disk_limit, disk_reserved;
    TvConfig *tenants_config; /* of the last call in any tenant but the local one; or NULL */
    int turns_taken;          /* see pause.c */
    bool closing;
};

#define TV_KIND_SANDBOX "sandbox"
#define TV_KIND_SNAPSHOT "snapshot"
#define TV_SANDBOXES_FOLDER "sandboxes"
#define TV_SNAPSHOTS_FOLDER "snapshots"

static inline bool tv_state_is_end(TvState state)
{
    return state >= TV_STATE_EXPIRED;
}

/* registry.c */

TvSandbox *tv_sandbox_new(TvSandboxes *all, const TvHandle *handle, TvMakeup *makeup);

/* A reference to each, oldest first. */
GPtrArray *tv_sandboxes_gather(TvSandboxes *all);

/* A claim that lasts as long as its variable. */
typedef TvSandbox TvClaim;
TvClaim *tv_sandbox_claim(TvSandbox *sandbox);
void tv_sandbox_release(TvClaim *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvClaim, tv_sandbox_release)
#define TV_CLAIMED(sandbox) G_GNUC_UNUSED g_autoptr(TvClaim) claim = tv_sandbox_claim(sandbox)

/* access.c */

#define TV_ACCESS_FILE "access.json"

/* Before each start or restore. `allow` narrows it, unless that is NULL. */
bool tv_access_begin(TvSandbox *sandbox, const TvRequester *by, const json_t *allow,
                     GError **error);

/* records.c */

const char *tv_state_name(TvState state);
bool tv_sandbox_record(TvSandbox *sandbox, TvDurability durability, GError **error);
bool tv_snapshot_record(TvSandboxes *all, const TvSnapshot *snapshot, GError **error);
bool tv_records_load(TvSandboxes *all, GError **error);

/* Checks a record and its key. `handle` may be NULL. */
TvMakeup *tv_record_read(const char *key, const json_t *record, TvHandle *handle, GError **error);

/* Stores and loads another node's records of one kind, but for those that are here already. */
bool tv_records_adopt(TvSandboxes *all, const char *kind, const json_t *records, GError **error);

/* life.c */

/* Registers a sandbox that is starting, if there is room for it. */
TvSandbox *tv_sandbox_admit(TvSandboxes *all, const TvRequester *by, TvMakeup *makeup,
                            TvSandboxKind kind, GError **error);

/* Counts a paused one as starting, if there is room for it. */
bool tv_sandbox_readmit(TvSandbox *sandbox, const TvRequester *by, GError **error);

/* Does nothing to one that has ended. */
void tv_sandbox_set_state(TvSandbox *sandbox, TvState state);

/* Under the claim. Gives it a VM that was restored from this template, and its mounts. */
bool tv_sandbox_run(TvSandbox *sandbox, const TvRequester *by, TvVm *vm, TvTemplate *template,
                    GError **error);

/* Puts in the grant's mirrors, workspace and copies. */
bool tv_sandbox_furnish(TvSandbox *sandbox, const TvRequester *by, GError **error);

/* Under the claim. Kills its VM, if it has one. */
void tv_sandbox_drop_vm(TvSandbox *sandbox);

/* The start of an end, under the lock. The first end stands, until the sandbox is destroyed. */
void tv_sandbox_doom(TvSandbox *sandbox, TvState end, const char *reason);

/* The whole of an end. It takes the claim. */
void tv_sandbox_end(TvSandbox *sandbox, TvState end, const char *reason);

/* lease.c */

/* For one that was just admitted. It does nothing unless the wish has a lease. */
void tv_lease_begin(TvSandbox *sandbox, const TvRequester *by, const TvWish *wish);
void tv_lease_clear(TvLease *lease);
TvLease tv_lease_from_json(const json_t *record);

/* These three are under the lock. The first two give NULL for no lease. */
json_t *tv_lease_to_json(const TvLease *lease);
json_t *tv_lease_terms(const TvSandbox *sandbox);
bool tv_lease_is_due_to_park(const TvSandbox *sandbox);

/* These three are under the claim. A term begins when a new or parked sandbox runs, and stops when
 * it is suspended. Parking suspends it, and puts it away. */
void tv_lease_run(TvSandbox *sandbox, bool is_new);
void tv_lease_suspend(TvSandbox *sandbox);
bool tv_lease_park(TvSandbox *sandbox, TvPace pace, GError **error);

/* pause.c, all under the claim */

/* Resumes or rouses it, as need be. */
bool tv_sandbox_wake(TvSandbox *sandbox, const TvRequester *by, GError **error);
void tv_sandbox_rouse(TvSandbox *sandbox);
bool tv_sandbox_doze(TvSandbox *sandbox, GError **error);

typedef enum {
    TV_WITHIN_DISK_LIMIT,
    TV_AT_ANY_COST,
} TvThrift;

bool tv_sandbox_put_away(TvSandbox *sandbox, TvThrift thrift, TvPace pace, GError **error);

/* saved.c */

TvBase tv_sandbox_base(TvSandbox *sandbox);

/* Under the claim. From now on the base is spared by sweeps. */
void tv_sandbox_set_base(TvSandbox *sandbox, const TvBase *base);

/* Under the claim. Saves a running sandbox in a new draft, and leaves it dozing. */
TvDraft *tv_saved_write(TvSandbox *sandbox, GError **error);

/* Adds the manifest, and returns the size of it all, or -1. */
int64_t tv_saved_seal(const char *folder, GError **error);
bool tv_saved_verify(const char *folder, GError **error);

/* Hard-links the plain files of one folder into another. */
bool tv_saved_link_files(const char *from, const char *to, GError **error);

/* Under the claim. Makes the sandbox run from what `folder` holds. `template` may be NULL. */
bool tv_saved_restore(TvSandbox *sandbox, const TvRequester *by, const char *folder,
                      TvTemplate *template, GError **error);

/* storage.c */

/* Sets space aside until it is given back, with a negative size, or refuses it. */
bool tv_storage_reserve(TvSandboxes *all, int64_t bytes, GError **error);

/* Removes the bases that nothing needs. */
void tv_storage_sweep_bases(TvSandboxes *all);

/* Refuses a state that has saves but no database, since a sweep would remove them all. */
bool tv_storage_check_recorded(const char *state, GError **error);

/* Removes what a crash left: drafts, and folders that have no record. */
void tv_storage_sweep_all(TvSandboxes *all);

/* quota.c */

bool tv_quota_check_storing(TvSandboxes *all, const TvRequester *by, int64_t bytes, GError **error);

/* Measures the volumes of its tenant, if it may be filling one and that is due. */
void tv_quota_watch_volumes(TvSandbox *sandbox);

/* These four are under the lock. */
bool tv_quota_admit(const TvSandbox *sandbox, const TvTenant *terms, GError **error);
bool tv_quota_is_due_to_watch(const TvSandbox *sandbox);
const char *tv_quota_reason_to_stop(const TvSandbox *sandbox); /* as a clause; or NULL */
void tv_quota_meter(TvSandbox *sandbox);

/* keeper.c */

#define TV_DOZE_AFTER_MS 1000

void tv_keeper_start(TvSandboxes *all);
void tv_keeper_stop(TvSandboxes *all);

/* snapshot.c */

void tv_snapshot_free(void *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvSnapshot, tv_snapshot_free)

/* Under the lock. A copy, since the snapshot itself may be removed at any time. */
TvSnapshot *tv_snapshot_copy(const TvSnapshot *snapshot);

char *tv_snapshot_folder(const TvSandboxes *all, const TvHandle *handle);
bool tv_snapshot_discard(TvSandboxes *all, const TvHandle *handle, GError **error);

/* Makes a sandbox that was just admitted run from the save in `folder`. */
bool tv_snapshot_run(TvSandbox *copy, const TvRequester *by, const json_t *allow,
                     const TvBase *base, const char *folder, TvTemplate *template, GError **error);
