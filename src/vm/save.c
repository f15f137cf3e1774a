/* Writes a VM's state into a folder. QEMU saves only the devices; memory and disk are read from
 * outside, so that what is unchanged costs nothing. */
#include "vm/save.h"

#include "base/file.h"
#include "base/units.h"
#include "vm/internal.h"
#include "vm/qmp.h"

#include <fcntl.h>

#define SETTLE_PATIENCE_MS 120000
#define HOLD_PATIENCE_MS 20000

/* Bits of an entry in /proc/PID/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define ENTRIES_AT_ONCE 8192

bool tv_vm_freeze(TvVm *vm, GError **error)
{
    /* What is not flushed is saved with the memory, so a crowded channel must not fail a save. */
    if (!tv_vm_is_unused(vm))
        tv_vm_do(vm, tv_request_new("settle"), SETTLE_PATIENCE_MS, NULL);
    const TvWait wait = {.patience_ms = HOLD_PATIENCE_MS, .cancel_fd = -1};
    if (tv_channel_hold(vm->channel, &wait) == TV_FLOW_OK &&
        tv_qmp_run(vm->monitor, "stop", "{}", NULL))
        return true;
    tv_channel_end(vm->channel, TV_END_SILENT);
    return tv_fail(error, TV_ERROR_ENDED, "%s", tv_vm_await_fate(vm));
}

void tv_vm_thaw(TvVm *vm)
{
    if (!tv_qmp_run(vm->monitor, "cont", "{}", NULL))
        tv_channel_end(vm->channel, TV_END_SILENT);
    tv_channel_release(vm->channel);
    tv_vm_set_clock(vm, NULL);
}

static bool save_devices(TvVm *vm, int file, GError **error)
{
    /* Despite its name, the command needs no Xen. */
    g_autofree char *arguments = g_strdup_printf(
        "{\"filename\": \"/proc/self/fd/%d\", \"live\": false}", vm->devices_in_jail);
    if (!tv_qmp_run(vm->monitor, "xen-save-devices-state", arguments, error))
        return false;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", vm->devices);
    g_autoptr(GBytes) state = tv_file_load(path, TV_SAVED_DEVICES_MAX, error);
    return state && (tv_file_write(file, g_bytes_get_data(state, NULL), g_bytes_get_size(state)) ||
                     tv_fail_errno(error, "cannot save the devices"));
}

static bool save_all_pages(TvVm *vm, TvPageWriter *writer, GError **error)
{
    const TvMemory memory = {vm->memory, 0, vm->shape.memory_mb * TV_MIB};
    for (off_t start = 0, end = 0; tv_file_next_data(memory.fd, &start, &end); start = end)
        if (!tv_pages_append(writer, &memory, start, end - start, -1, error))
            return false;
    return true;
}

static bool was_written(uint64_t entry)
{
    return entry & (PAGE_PRESENT | PAGE_SWAPPED) && !(entry & PAGE_OF_FILE);
}

static bool save_written_pages(TvVm *vm, TvPageWriter *writer, GError **error)
{
    TvMemory memory;
    if (!tv_vm_open_memory(vm, &memory, error))
        return false;
    g_autofd int opened = memory.fd;
    g_autofd int pagemap = openat(vm->process, "pagemap", O_RDONLY | O_CLOEXEC);
    g_autofree uint64_t *entries = g_new(uint64_t, ENTRIES_AT_ONCE);

    for (int64_t first = 0, pages = memory.size / TV_PAGE_SIZE; first < pages;
         first += ENTRIES_AT_ONCE) {
        const int64_t count = MIN(pages - first, ENTRIES_AT_ONCE);
        if (!tv_file_read_at(pagemap, entries, (size_t)count * sizeof *entries,
                             (memory.start / TV_PAGE_SIZE + first) * (off_t)sizeof *entries))
            return tv_fail_errno(error, "cannot tell which pages have changed");
        for (int64_t start = 0, end = 0; start < count; start = end + 1) {
            for (end = start; end < count && was_written(entries[end]);)
                end++;
            if (end > start && !tv_pages_append(writer, &memory, (first + start) * TV_PAGE_SIZE,
                                                (end - start) * TV_PAGE_SIZE, vm->memory, error))
                return false;
        }
    }
    return true;
}

static bool save_memory(TvVm *vm, int file, int disk, GError **error)
{
    g_autoptr(TvPageWriter) writer = tv_pages_begin(file, disk, error);
    return writer && (vm->restored ? save_written_pages : save_all_pages)(vm, writer, error) &&
           tv_pages_finish(writer, error);
}

static int create(const char *folder, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return tv_file_open(path, O_RDWR | O_CREAT | O_EXCL, error);
}

bool tv_vm_save(TvVm *vm, const char *folder, GError **error)
{
    g_autofd int disk = create(folder, TV_SAVED_DISK, error);
    g_autofd int memory = disk >= 0 ? create(folder, TV_SAVED_MEMORY, error) : -1;
    g_autofd int devices = memory >= 0 ? create(folder, TV_SAVED_DEVICES, error) : -1;
    /* The devices come last, since QEMU's answer shows that it lived while the rest was read. */
    return devices >= 0 && tv_file_copy(vm->disk, disk, error) &&
           save_memory(vm, memory, disk, error) && save_devices(vm, devices, error);
}
