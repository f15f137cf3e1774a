/* Failure and cleanup for code that a guest runs too. */
#include "wire/fault.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ROOM_FOR_REASON 100

void tv_fault_set(TvFault *fault, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->text, sizeof fault->text - ROOM_FOR_REASON, format, arguments);
    va_end(arguments);
    if (number)
        snprintf(strchr(fault->text, '\0'), ROOM_FOR_REASON, ": %s", strerror(number));
    fault->number = number;
    fault->flow = TV_FLOW_OK;
}

bool tv_flowing(TvFlow flow, TvFault *fault)
{
    fault->flow = flow;
    return flow == TV_FLOW_OK;
}

void tv_fd_clear(int *fd)
{
    const int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool tv_fd_write(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t count = write(fd, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count < 0 ? 0 : (size_t)count;
    }
    return true;
}
