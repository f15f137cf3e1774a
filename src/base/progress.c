/* Tells whoever waits what is going on. */
#include "base/progress.h"

void tv_progress(const TvProgress *progress, const char *format, ...)
{
    if (!progress || !progress->report)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    progress->report(message, progress->data);
}
