/* Loads a library at its first use. */
#include "base/late.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#define FAILURE_STATUS 125

static void *expect(void *found)
{
    if (found)
        return found;
    fprintf(stderr, "toolvm: %s; install that library's package\n", dlerror());
    _exit(FAILURE_STATUS);
}

/* Once it is loaded, this only looks up its name. */
static void *load(const char *library)
{
    return expect(dlopen(library, RTLD_NOW));
}

void *tv_late_find(const char *library, const char *function)
{
    return expect(dlsym(load(library), function));
}

void tv_late_load_all(void)
{
    load(TV_LIBARCHIVE);
    load(TV_LIBJOSE);
}
