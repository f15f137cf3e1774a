/* Libraries that are loaded at their first use. Few commands need them, and linking them would
 * more than double the time that each takes to start. */
#pragma once

#define TV_LIBARCHIVE "libarchive.so.13"
#define TV_LIBJOSE "libjose.so.0"

/* The function, with the type that the library's header gives it. */
#define TV_LATE(library, function) ((__typeof__(&function))tv_late_find(library, #function))

/* Ends the process if it cannot be had, as the loader would have. */
void *tv_late_find(const char *library, const char *function);

/* For a daemon, which must not end later for want of a descriptor. */
void tv_late_load_all(void);
