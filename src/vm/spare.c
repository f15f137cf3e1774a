/* Keeps one QEMU started ahead, for the template that was last restored. */
#include "vm/spare.h"

#include "vm/arch.h"
#include "vm/room.h"

#include <sys/stat.h>

/* Starting one would take CPU from the last restore's first command, or from a burst. */
#define CALM_US (400 * G_TIME_SPAN_MILLISECOND)
#define NEVER G_MAXINT64

struct TvSpare {
    char *disk_folder;
    GThread *starter;
    GMutex lock;
    GCond changed;
    TvTemplate *template;
    TvVm *vm;       /* of that template, or NULL */
    TvVm *unwanted; /* ends before the next starts */
    int64_t due_at; /* when the next starts */
    bool is_starting;
    bool closing;
};

/* The default image can be made anew in its place, and an older sandbox needs the older root. */
static bool root_is_in_place(const TvTemplate *template)
{
    struct stat own;
    struct stat named;
    return fstat(template->root, &own) == 0 && stat(template->root_path, &named) == 0 &&
           own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

/* A failure costs only time, and the restore that meets it again will report it. */
static TvVm *start(const TvSpare *spare, TvTemplate *template)
{
    const TvRoom room = tv_room_measure(spare->disk_folder);
    TvVmPlan plan;
    if (!tv_room_check(&room, &template->shape, NULL) ||
        !tv_template_plan(template, spare->disk_folder, &plan, NULL))
        return NULL;
    g_autofd int memory = plan.memory;
    g_autoptr(TvVm) vm = tv_vm_start_ahead(&plan, NULL);
    /* Only now has QEMU opened that path. */
    return root_is_in_place(template) ? g_steal_pointer(&vm) : NULL;
}

static void end(TvVm *vm)
{
    tv_vm_kill(vm);
    tv_vm_await_fate(vm);
    tv_vm_unref(vm);
}

/* Which template to start one for; NULL at the close. */
static TvTemplate *await_want(TvSpare *spare, TvVm **unwanted)
{
    TV_LOCKED(&spare->lock);
    while (!spare->closing && g_get_monotonic_time() < spare->due_at)
        g_cond_wait_until(&spare->changed, &spare->lock, spare->due_at);
    spare->due_at = NEVER;
    spare->is_starting = !spare->closing;
    *unwanted = g_steal_pointer(&spare->unwanted);
    return spare->closing ? NULL : tv_template_ref(spare->template);
}

static void *keep_one(void *data)
{
    TvSpare *spare = data;
    for (;;) {
        TvVm *unwanted = NULL;
        g_autoptr(TvTemplate) template = await_want(spare, &unwanted);
        g_clear_pointer(&unwanted, end);
        if (!template)
            return NULL;
        TvVm *vm = start(spare, template);
        TV_LOCKED(&spare->lock);
        spare->is_starting = false;
        g_cond_broadcast(&spare->changed);
        if (template == spare->template) {
            spare->vm = vm;
            spare->due_at = NEVER;
        } else {
            spare->unwanted = vm;
        }
    }
}

TvSpare *tv_spare_new(const char *disk_folder)
{
    TvSpare *spare = g_new0(TvSpare, 1);
    spare->disk_folder = g_strdup(disk_folder);
    spare->due_at = NEVER;
    g_mutex_init(&spare->lock);
    g_cond_init(&spare->changed);
    spare->starter = g_thread_new("spare", keep_one, spare);
    return spare;
}

void tv_spare_free(TvSpare *spare)
{
    g_mutex_lock(&spare->lock);
    spare->closing = true;
    g_cond_broadcast(&spare->changed);
    g_mutex_unlock(&spare->lock);
    g_thread_join(spare->starter);

    g_clear_pointer(&spare->vm, tv_vm_unref);
    g_clear_pointer(&spare->template, tv_template_unref);
    g_mutex_clear(&spare->lock);
    g_cond_clear(&spare->changed);
    g_free(spare->disk_folder);
    g_free(spare);
}

/* Under the lock. */
static void replace(TvSpare *spare)
{
    if (spare->vm)
        spare->unwanted = g_steal_pointer(&spare->vm);
    spare->due_at = g_get_monotonic_time() + CALM_US;
    g_cond_broadcast(&spare->changed);
}

static void follow(TvSpare *spare, TvTemplate *template)
{
    TV_LOCKED(&spare->lock);
    if (spare->vm && template == spare->template)
        return;
    g_clear_pointer(&spare->template, tv_template_unref);
    spare->template = tv_template_ref(template);
    replace(spare);
}

/* One that is half started is still ahead of a new one. */
static TvVm *take(TvSpare *spare, const TvTemplate *template)
{
    TV_LOCKED(&spare->lock);
    while (spare->is_starting && template == spare->template)
        g_cond_wait(&spare->changed, &spare->lock);
    return template == spare->template ? g_steal_pointer(&spare->vm) : NULL;
}

static TvVm *restore(TvSpare *spare, TvTemplate *template, const TvVmPlan *plan, GError **error)
{
    /* A spare ages as it waits, so no guest would be sure to be the older of the two. */
    if (tv_arch_least_age_us(template->isolation) > 0)
        return tv_vm_start(plan, error);

    /* It may have died as it waited. Any other failure comes again, and is then reported. */
    g_autoptr(TvVm) waiting = take(spare, template);
    TvVm *vm = waiting && tv_vm_restore_into(waiting, plan, NULL) ? g_steal_pointer(&waiting)
                                                                  : tv_vm_start(plan, error);
    if (vm)
        follow(spare, template);
    return vm;
}

TvVm *tv_spare_restore(TvSpare *spare, TvTemplate *template, const TvSavedVm *saved, GError **error)
{
    TvVmPlan plan;
    if (!tv_template_plan(template, spare->disk_folder, &plan, error))
        return NULL;
    g_autofd int memory = plan.memory;
    if (saved) {
        plan.root_path = saved->root_path;
        plan.devices = saved->devices;
        plan.changes = saved->changes;
        plan.disk = saved->disk;
    }
    return restore(spare, template, &plan, error);
}

void tv_spare_shed(TvSpare *spare, const TvTemplate *template)
{
    TV_LOCKED(&spare->lock);
    if (template == spare->template)
        replace(spare);
}
