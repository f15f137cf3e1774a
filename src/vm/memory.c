/* Finds a guest's RAM inside its QEMU. */
#include "vm/internal.h"

#include "base/units.h"

#include <fcntl.h>
#include <stdio.h>

#define MAPS_LINES_MAX 65536

/* The address at which QEMU has mapped the whole of the memory file, or 0. */
static int64_t find_mapping(FILE *maps, ino_t inode, int64_t size)
{
    char line[512];
    for (int count = 0; count < MAPS_LINES_MAX && fgets(line, sizeof line, maps); count++) {
        g_auto(GStrv) columns = strstr(line, "/memfd:") ? g_strsplit(line, " ", 6) : NULL;
        if (!columns || g_strv_length(columns) < 6 ||
            g_ascii_strtoull(columns[4], NULL, 10) != inode)
            continue;
        char *dash = NULL;
        const int64_t start = g_ascii_strtoll(columns[0], &dash, 16);
        if (g_ascii_strtoll(dash + 1, NULL, 16) - start == size)
            return start;
    }
    return 0;
}

bool tv_vm_open_memory(const TvVm *vm, TvMemory *memory, GError **error)
{
    struct stat file;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/maps", vm->process);
    FILE *maps = fstat(vm->memory, &file) == 0 ? fopen(path, "re") : NULL;
    if (!maps)
        return tv_fail_errno(error, "cannot find the VM's memory");
    memory->size = vm->shape.memory_mb * TV_MIB;
    memory->start = find_mapping(maps, file.st_ino, memory->size);
    fclose(maps);
    if (!memory->start)
        return tv_fail(error, TV_ERROR_HOST, "cannot find the VM's memory");

    memory->fd = openat(vm->process, "mem", O_RDWR | O_CLOEXEC);
    return memory->fd >= 0 ||
           tv_fail_errno(error, "cannot open the VM's memory, which needs `sysctl "
                                "kernel.yama.ptrace_scope` to be below 3");
}
