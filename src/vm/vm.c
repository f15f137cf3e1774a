/* A VM's life. A thread of its own moves its frames, and clears up after it. */
#include "vm/internal.h"

#include "base/file.h"
#include "base/text.h"
#include "vm/qmp.h"

#include <fcntl.h>
#include <sys/socket.h>

#define CONSOLE_MAX ((size_t)64 * 1024)
#define EXIT_PATIENCE_MS 2000
#define LOAD_PATIENCE_S 60
#define LAST_WORDS_MAX 400

static GMutex census_lock;
static GCond census_changed;
static int census;

static void count_vms(int change)
{
    TV_LOCKED(&census_lock);
    census += change;
    g_cond_broadcast(&census_changed);
}

void tv_vm_await_all(void)
{
    TV_LOCKED(&census_lock);
    while (census > 0)
        g_cond_wait(&census_changed, &census_lock);
}

/* The memory lasts as long as the holders, together, and the watcher. */
static void clear_vm(void *data)
{
    TvVm *vm = data;
    g_clear_pointer(&vm->channel, tv_channel_unref);
    int *const fds[] = {&vm->monitor, &vm->console, &vm->memory,  &vm->disk,
                        &vm->devices, &vm->process, &vm->incoming};
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        tv_close(fds[i]);
    g_free(vm->last_words);
    g_queue_clear_full(&vm->unheard, free);
    g_mutex_clear(&vm->lock);
    g_cond_clear(&vm->ended);
}

static const char *diagnose(TvChannelEnd end, int status, const char *console)
{
    if (end == TV_END_CLOSED)
        return "it was stopped";
    if (end == TV_END_GARBAGE)
        return "its guest sent garbage to the host";
    if (strstr(console, "Kernel panic"))
        return "its kernel panicked";
    if (end == TV_END_SILENT)
        return "its guest stopped answering";
    if (status == 128 + SIGKILL)
        return "its VM was killed, perhaps because the host ran out of memory";
    return status == 0 ? "its guest shut down or restarted" : "its VM crashed";
}

/* The agent's complaint if there is one, since the panic that follows it is long. */
static char *last_words(char *console)
{
    char *complaint = strstr(console, "agent: ");
    if (complaint)
        complaint[strcspn(complaint, "\r\n")] = '\0';
    return tv_text_printable(complaint ? complaint : g_strdelimit(g_strstrip(console), "\r\n", ' '),
                             LAST_WORDS_MAX);
}

static void *watch(void *data)
{
    TvVm *vm = data;
    const TvChannelEnd end = tv_channel_run(vm->channel);
    if (end == TV_END_HUNG_UP)
        poll(&(struct pollfd){tv_jail_exit_fd(vm->jail), POLLIN}, 1, EXIT_PATIENCE_MS);
    const int status = tv_jail_end(g_steal_pointer(&vm->jail));
    /* Whoever still holds the VM must not hold its disk's space. */
    if (ftruncate(vm->disk, 0) < 0)
        g_message("cannot free a VM's disk: %s", g_strerror(errno));

    g_autofree char *console = g_malloc(CONSOLE_MAX + 1);
    const ssize_t size = read(vm->console, console, CONSOLE_MAX);
    console[MAX(size, 0)] = '\0';
    g_mutex_lock(&vm->lock);
    vm->fate = diagnose(end, status, console);
    vm->last_words = last_words(console);
    g_cond_broadcast(&vm->ended);
    g_mutex_unlock(&vm->lock);

    g_atomic_rc_box_release_full(vm, clear_vm);
    count_vms(-1);
    return NULL;
}

static bool start_watcher(TvVm *vm, GError **error)
{
    count_vms(+1);
    GThread *watcher = g_thread_try_new("vm", watch, g_atomic_rc_box_acquire(vm), error);
    if (watcher) {
        g_thread_unref(watcher);
        return true;
    }
    tv_jail_end(g_steal_pointer(&vm->jail));
    g_atomic_rc_box_release(vm);
    count_vms(-1);
    return false;
}

static bool load(TvVm *vm, const TvVmPlan *plan, GError **error)
{
    if (plan->changes >= 0) {
        TvMemory memory;
        if (!tv_vm_open_memory(vm, &memory, error))
            return false;
        g_autofd int opened = memory.fd;
        if (!tv_pages_load(plan->changes, plan->disk, &memory, error))
            return false;
    }
    g_autofd int incoming = g_steal_fd(&vm->incoming);
    gsize size = 0;
    const void *devices = g_bytes_get_data(plan->devices, &size);
    setsockopt(incoming, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = LOAD_PATIENCE_S},
               sizeof(struct timeval));
    return (send(incoming, devices, size, MSG_NOSIGNAL) == (ssize_t)size ||
            tv_fail(error, TV_ERROR_ENDED, "QEMU did not take the saved state")) &&
           tv_qmp_await_event(vm->monitor, "RESUME", error);
}

static bool find_process(TvVm *vm, GError **error)
{
    const pid_t pid = tv_qmp_open(vm->monitor, error);
    g_autofree char *process = g_strdup_printf("/proc/%d", pid);
    return pid >= 0 && (vm->process = tv_file_open(process, O_DIRECTORY, error)) >= 0;
}

static bool give_up(TvVm *vm, const GError *failure, GError **error)
{
    tv_vm_kill(vm);
    tv_vm_await_fate(vm);
    return tv_fail(error, failure->code == TV_ERROR_DAMAGED ? TV_ERROR_DAMAGED : TV_ERROR_HOST,
                   "the VM did not start (%s); `toolvm doctor` checks this host",
                   *vm->last_words ? vm->last_words : failure->message);
}

TvVm *tv_vm_start_ahead(const TvVmPlan *plan, GError **error)
{
    g_autoptr(TvVm) vm = g_atomic_rc_box_new(TvVm);
    *vm = (TvVm){plan->shape, !plan->kernel_path, .monitor = -1, .console = -1,  .memory = -1,
                 .disk = -1,  .devices = -1,      .process = -1, .incoming = -1, .holders = 1};
    g_mutex_init(&vm->lock);
    g_cond_init(&vm->ended);
    if (!tv_vm_launch(vm, plan, error) || !start_watcher(vm, error))
        return NULL;
    g_autoptr(GError) failure = NULL;
    return find_process(vm, &failure) || give_up(vm, failure, error) ? g_steal_pointer(&vm) : NULL;
}

static bool bring_up(TvVm *vm, const TvVmPlan *plan, GError **error)
{
    vm->used = !vm->restored || plan->changes >= 0;
    g_autoptr(GError) failure = NULL;
    return ((!vm->restored || load(vm, plan, &failure)) && tv_vm_greet(vm, &failure)) ||
           give_up(vm, failure, error);
}

TvVm *tv_vm_start(const TvVmPlan *plan, GError **error)
{
    g_autoptr(TvVm) vm = tv_vm_start_ahead(plan, error);
    return vm && bring_up(vm, plan, error) ? g_steal_pointer(&vm) : NULL;
}

/* QEMU expects a migration's source to write to the disk until the end, so it reads it anew. */
static bool replace_disk(const TvVm *vm, int disk, GError **error)
{
    return (ftruncate(vm->disk, 0) == 0 || tv_fail_errno(error, "cannot empty a VM's disk")) &&
           tv_file_copy(disk, vm->disk, error);
}

bool tv_vm_restore_into(TvVm *vm, const TvVmPlan *plan, GError **error)
{
    if (plan->changes < 0 || replace_disk(vm, plan->disk, error))
        return bring_up(vm, plan, error);
    tv_vm_kill(vm);
    return false;
}

TvVm *tv_vm_ref(TvVm *vm)
{
    g_atomic_int_inc(&vm->holders);
    return vm;
}

void tv_vm_unref(TvVm *vm)
{
    if (!g_atomic_int_dec_and_test(&vm->holders))
        return;
    if (vm->channel)
        tv_vm_kill(vm);
    g_atomic_rc_box_release_full(vm, clear_vm);
}

void tv_vm_kill(TvVm *vm)
{
    tv_channel_end(vm->channel, TV_END_CLOSED);
}

const char *tv_vm_fate(TvVm *vm)
{
    TV_LOCKED(&vm->lock);
    return vm->fate;
}

const char *tv_vm_await_fate(TvVm *vm)
{
    TV_LOCKED(&vm->lock);
    while (!vm->fate)
        g_cond_wait(&vm->ended, &vm->lock);
    return vm->fate;
}
