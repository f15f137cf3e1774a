/* Scope-bound cleanup for the types that GLib does not cover. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <glib/gstdio.h>
#include <jansson.h>
#include <stdbool.h>
#include <unistd.h>

/* Closes the descriptor unless it is -1, which it then becomes. Keeps errno. */
static inline void tv_close(int *fd)
{
    const int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

#if !GLIB_CHECK_VERSION(2, 76, 0)
#define g_autofd __attribute__((cleanup(tv_close)))
#endif

/* Holds the mutex until the end of the enclosing block. */
#define TV_LOCKED(mutex)                                                                           \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) G_PASTE(locker_, __LINE__) = g_mutex_locker_new(mutex)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)
