/* Restored VMs that wait for their first and only user. Thread-safe. */
#pragma once

#include "vm/template.h"

typedef struct TvPool TvPool;

TvPool *tv_pool_new(const char *disk_folder);
void tv_pool_free(TvPool *pool);

/* NULL if none is ready. The pool then keeps `size` of this template ready, and rehearsed for these
 * habits. */
TvVm *tv_pool_take(TvPool *pool, TvTemplate *template, const TvHabits *habits, int64_t size);

/* From now on its VMs are also made ready for a login shell, which takes each of them longer. */
void tv_pool_expect_logins(TvPool *pool);

/* Replaces its VMs, if they share the memory that this template has let go of. */
void tv_pool_shed(TvPool *pool, const TvTemplate *template);

/* How many are ready. */
int64_t tv_pool_count(TvPool *pool);
