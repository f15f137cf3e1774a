/* One running VM: a jailed QEMU, and the channel to its agent. Thread-safe. */
#pragma once

#include "vm/qemu.h"
#include "wire/stream.h"

typedef struct TvVm TvVm;

/* The descriptors stay the caller's. */
typedef struct {
    TvIsolation isolation;
    TvShape shape;
    const char *root_path;
    int memory;              /* a boot writes to it; a restore maps it copy-on-write */
    int disk;                /* the VM works on a copy */
    const char *disk_folder; /* where that copy takes its space */

    const char *kernel_path; /* set for a boot, with initrd */
    int initrd;
    GBytes *devices; /* set for a restore */
    int changes;     /* for a restore, pages that differ from `memory`, or -1 */
} TvVmPlan;

/* Returns once the agent has been greeted. */
TvVm *tv_vm_start(const TvVmPlan *plan, GError **error);

/* The same in two steps, for a restore. The first gives a QEMU that runs no guest. The second may
 * have another plan of the same template; if it fails, the VM has ended. */
TvVm *tv_vm_start_ahead(const TvVmPlan *plan, GError **error);
bool tv_vm_restore_into(TvVm *vm, const TvVmPlan *plan, GError **error);

TvVm *tv_vm_ref(TvVm *vm);

/* The last reference kills it. */
void tv_vm_unref(TvVm *vm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvVm, tv_vm_unref)

/* Does not wait. */
void tv_vm_kill(TvVm *vm);

/* What ended it, as a clause such as "its kernel panicked"; NULL while it runs. */
const char *tv_vm_fate(TvVm *vm);

/* The same, once its processes and its disk are gone. */
const char *tv_vm_await_fate(TvVm *vm);

/* Waits until every VM that was killed is gone, and none runs. */
void tv_vm_await_all(void);

/* Requests to the agent. docs/frames.md gives their fields. */

TvMessage *tv_request_new(const char *service);

/* Takes over the request. */
TvStream *tv_vm_ask(TvVm *vm, TvMessage *request, GError **error);

/* Whether it is a copy of its template that has only been greeted. It then has nothing to tell or
 * to flush, and an emulator would translate much code to find that out. */
bool tv_vm_is_unused(const TvVm *vm);

/* True when `flow` is the agent's close, with success. Else the error says what happened. */
bool tv_vm_check(TvVm *vm, const TvStream *stream, TvFlow flow, GError **error);

/* Asks, drops any data, and checks. */
bool tv_vm_do(TvVm *vm, TvMessage *request, int64_t patience_ms, GError **error);

/* Takes a note from the agent, and must not wait. False ends the VM, as for any garbage. */
typedef bool TvVmListener(const TvMessage *note, void *data);

/* The listener also gets the notes that came before it. Once this returns, the last one is no
 * longer called. NULL for none. */
void tv_vm_listen(TvVm *vm, TvVmListener *listener, void *data);

/* Takes over a note for the agent. */
void tv_vm_tell(TvVm *vm, TvMessage *note);

/* Sets the guest's clock and reseeds its kernel. No stream may be open. */
bool tv_vm_greet(TvVm *vm, GError **error);

/* The same, but open streams go on. */
bool tv_vm_set_clock(TvVm *vm, GError **error);

/* Whether it was greeted lately, and the host has neither slept nor had its clock set since. */
bool tv_vm_keeps_time(const TvVm *vm);

/* Runs a shell command as root, to warm caches. False only when the VM has failed. */
bool tv_vm_warm(TvVm *vm, const char *command, GError **error);

/* How an image starts its commands. */
typedef struct {
    const char *user;
    const char *workdir;
    const char *path; /* its PATH, or NULL */
} TvHabits;

/* Runs `true` in that way, to the same end. */
bool tv_vm_rehearse(TvVm *vm, const TvHabits *habits, GError **error);
