/* Restored VMs that wait for their first and only user. The pool follows the kind that was last
 * asked for. */
#include "vm/pool.h"

#include "vm/room.h"

#include <stdatomic.h>

/* An emulator translates code on first use; this spares the first real command most of that. */
#define WARM_UP "/bin/bash -c /bin/true"

/* The steps of Debian's /etc/profile. The image's own could do anything, so it is not run. */
#define WARM_UP_FOR_LOGINS                                                                         \
    "LANG=C.UTF-8 /bin/bash -c 'for x in $(id -u) $(run-parts --list --regex . /etc/profile.d); "  \
    "do [ -r $x ]; done; /bin/true'"

/* A refill takes CPU from the taker, so a short first command gets time to finish. */
#define HEAD_START_US (50 * G_TIME_SPAN_MILLISECOND)

/* Immutable. Two images can share a template, and neither gets a VM that ran as the other does. */
typedef struct {
    TvTemplate *template;
    char *user, *workdir, *path;
} Kind;

struct TvPool {
    char *disk_folder;
    GThread *filler;
    atomic_bool expects_logins;
    GMutex lock;
    GCond changed;
    Kind *kind;
    GQueue ready;       /* of TvVm */
    int64_t size;       /* falls to what is ready when a restore fails, until the next take */
    int64_t fills_from; /* on the monotonic clock */
    bool closing;
};

static Kind *kind_new(TvTemplate *template, const TvHabits *habits)
{
    Kind *kind = g_atomic_rc_box_new(Kind);
    *kind = (Kind){tv_template_ref(template), g_strdup(habits->user), g_strdup(habits->workdir),
                   g_strdup(habits->path)};
    return kind;
}

static void clear_kind(void *data)
{
    Kind *kind = data;
    tv_template_unref(kind->template);
    g_free(kind->user);
    g_free(kind->workdir);
    g_free(kind->path);
}

static void kind_unref(Kind *kind)
{
    g_atomic_rc_box_release_full(kind, clear_kind);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kind, kind_unref)

static bool kind_is(const Kind *kind, const TvTemplate *template, const TvHabits *habits)
{
    return kind && kind->template == template && g_strcmp0(kind->user, habits->user) == 0 &&
           g_strcmp0(kind->workdir, habits->workdir) == 0 &&
           g_strcmp0(kind->path, habits->path) == 0;
}

static TvVm *prepare(const TvPool *pool, const Kind *kind)
{
    TvTemplate *template = kind->template;
    const TvRoom room = tv_room_measure(pool->disk_folder);
    g_autoptr(GError) error = NULL;
    g_autoptr(TvVm) vm = tv_room_check(&room, &template->shape, &error)
                             ? tv_template_restore(template, pool->disk_folder, &error)
                             : NULL;
    if (vm && tv_vm_warm(vm, pool->expects_logins ? WARM_UP_FOR_LOGINS : WARM_UP, &error) &&
        tv_vm_rehearse(vm, &(TvHabits){kind->user, kind->workdir, kind->path}, &error))
        return g_steal_pointer(&vm);
    g_message("cannot fill the pool: %s", error->message);
    return NULL;
}

/* What to restore next; NULL when the pool closes. */
static Kind *await_vacancy(TvPool *pool)
{
    TV_LOCKED(&pool->lock);
    while (!pool->closing) {
        if (pool->ready.length >= pool->size)
            g_cond_wait(&pool->changed, &pool->lock);
        else if (g_get_monotonic_time() < pool->fills_from)
            g_cond_wait_until(&pool->changed, &pool->lock, pool->fills_from);
        else
            return g_atomic_rc_box_acquire(pool->kind);
    }
    return NULL;
}

static void *fill(void *data)
{
    TvPool *pool = data;
    for (;;) {
        g_autoptr(Kind) kind = await_vacancy(pool);
        if (!kind)
            return NULL;
        g_autoptr(TvVm) vm = prepare(pool, kind);
        TV_LOCKED(&pool->lock);
        if (kind == pool->kind && !vm)
            pool->size = pool->ready.length;
        if (kind == pool->kind && pool->ready.length < pool->size)
            g_queue_push_tail(&pool->ready, g_steal_pointer(&vm));
    }
}

TvPool *tv_pool_new(const char *disk_folder)
{
    TvPool *pool = g_new0(TvPool, 1);
    pool->disk_folder = g_strdup(disk_folder);
    g_mutex_init(&pool->lock);
    g_cond_init(&pool->changed);
    pool->filler = g_thread_new("pool", fill, pool);
    return pool;
}

static void shrink(TvPool *pool, int64_t size)
{
    while (pool->ready.length > size)
        tv_vm_unref(g_queue_pop_tail(&pool->ready));
}

void tv_pool_free(TvPool *pool)
{
    g_mutex_lock(&pool->lock);
    pool->closing = true;
    g_cond_signal(&pool->changed);
    g_mutex_unlock(&pool->lock);
    g_thread_join(pool->filler);

    shrink(pool, 0);
    g_clear_pointer(&pool->kind, kind_unref);
    g_mutex_clear(&pool->lock);
    g_cond_clear(&pool->changed);
    g_free(pool->disk_folder);
    g_free(pool);
}

static TvVm *take_ready(TvPool *pool, TvTemplate *template, const TvHabits *habits, int64_t size)
{
    TV_LOCKED(&pool->lock);
    if (!kind_is(pool->kind, template, habits)) {
        shrink(pool, 0);
        g_clear_pointer(&pool->kind, kind_unref);
        pool->kind = kind_new(template, habits);
    }
    shrink(pool, size);
    pool->size = size;
    pool->fills_from = g_get_monotonic_time() + HEAD_START_US;
    g_cond_signal(&pool->changed);
    return g_queue_pop_head(&pool->ready);
}

TvVm *tv_pool_take(TvPool *pool, TvTemplate *template, const TvHabits *habits, int64_t size)
{
    g_autoptr(TvVm) vm = take_ready(pool, template, habits, size);
    const bool is_fit = vm && !tv_vm_fate(vm) && (tv_vm_keeps_time(vm) || tv_vm_greet(vm, NULL));
    return is_fit ? g_steal_pointer(&vm) : NULL;
}

void tv_pool_expect_logins(TvPool *pool)
{
    pool->expects_logins = true;
}

void tv_pool_shed(TvPool *pool, const TvTemplate *template)
{
    TV_LOCKED(&pool->lock);
    if (pool->kind && template == pool->kind->template)
        shrink(pool, 0);
    g_cond_signal(&pool->changed);
}

int64_t tv_pool_count(TvPool *pool)
{
    TV_LOCKED(&pool->lock);
    return pool->ready.length;
}
