/* Whether the host has room for another VM. */
#include "vm/room.h"

#include "base/units.h"

#include <sys/statvfs.h>

#define SPARE_MEMORY_MB 256
#define DISK_NEEDED_MB 1024

TvRoom tv_room_measure(const char *folder)
{
    static const char LABEL[] = "MemAvailable:";
    TvRoom room = {0};
    g_autofree char *meminfo = NULL;
    const char *line =
        g_file_get_contents("/proc/meminfo", &meminfo, NULL, NULL) ? strstr(meminfo, LABEL) : NULL;
    if (line)
        room.memory_mb = g_ascii_strtoll(line + strlen(LABEL), NULL, 10) / TV_KIB;
    struct statvfs disk;
    if (statvfs(folder, &disk) == 0)
        room.disk_mb = (int64_t)(disk.f_bavail * disk.f_frsize) / TV_MIB;
    return room;
}

static bool check(const char *what, int64_t has_mb, int64_t needs_mb, const char *advice,
                  GError **error)
{
    if (has_mb >= needs_mb)
        return true;
    g_autofree char *has = tv_size_format(has_mb * TV_MIB);
    g_autofree char *needs = tv_size_format(needs_mb * TV_MIB);
    return tv_fail(error, TV_ERROR_EXHAUSTED,
                   "the host is short of %s: it has %s free, and this sandbox needs %s; %s", what,
                   has, needs, advice);
}

bool tv_room_check(const TvRoom *room, const TvShape *shape, GError **error)
{
    return check("memory", room->memory_mb, shape->memory_mb + SPARE_MEMORY_MB,
                 "destroy a sandbox, or ask for less memory", error) &&
           check("disk", room->disk_mb, MIN(shape->disk_mb, DISK_NEEDED_MB),
                 "free some space on the disk of toolvm's state folder", error);
}
