/* The sandboxes and snapshots of hosted servers, which no caller can list or name. They go by marks
 * that the layer above chooses. Thread-safe. */
#pragma once

#include "sandbox/sandbox.h"

/* Snapshots belong to no subject. This replaces one that has the same mark. */
bool tv_hosted_keep(TvSandbox *sandbox, const TvRequester *by, const char *mark, GError **error);
bool tv_hosted_is_kept(TvSandboxes *all, const char *mark);

typedef struct {
    const char *server;
    const char *snapshot; /* its mark */
    const char *mark;     /* of the sandbox; one that has none ends with the daemon */
    bool is_offline;      /* it has the grant's variables and certificate, and reaches nothing */
    bool is_unfurnished;  /* the snapshot lacks the grant's copies and workspace */
} TvHostedPlan;

/* A sandbox of the requester's, under by->flags alone. */
TvSandbox *tv_hosted_restore(TvSandboxes *all, const TvRequester *by, const TvHostedPlan *plan,
                             GError **error);

/* The requester's own that runs or is paused, or NULL. */
TvSandbox *tv_hosted_find(TvSandboxes *all, const TvRequester *by, const char *mark);

/* Whether anyone has one. */
bool tv_hosted_is_used(TvSandboxes *all, const char *mark);

/* Destroys the snapshots and everyone's sandboxes whose marks start so. */
void tv_hosted_remove(TvSandboxes *all, const char *prefix);

/* Waits for its turn among the pauses that no one asked for, unless `callers` rises above 0. */
bool tv_hosted_pause(TvSandbox *sandbox, const _Atomic int *callers, GError **error);

/* What its processes that still run have written to files, or -1 when that is not known. */
int64_t tv_hosted_written_bytes(TvSandbox *sandbox);

/* Whether it has looked into a mount since it began to run; and whether it holds on to one. */
bool tv_hosted_entered_mounts(TvSandbox *sandbox);
bool tv_hosted_holds_mounts(TvSandbox *sandbox);

/* Tells what its network has blocked since the last time. */
void tv_hosted_tell_notices(TvSandbox *sandbox, const TvProgress *listener);
