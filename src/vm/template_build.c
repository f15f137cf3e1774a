/* Boots a VM once, and saves it as a template. */
#include "vm/template.h"

#include "base/file.h"
#include "base/json.h"
#include "base/manifest.h"
#include "base/program.h"
#include "vm/arch.h"
#include "vm/initrd.h"
#include "vm/isolation.h"
#include "vm/save.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/utsname.h>

/* The guest's kernel clears up after a process later, and would otherwise do so in every copy. */
#define REST_US (300 * G_TIME_SPAN_MILLISECOND)

/* With no journal, no spare superblocks and tables that are written on first use, the file that
 * each sandbox copies stays small whatever the disk's size. */
static int make_empty_disk(int64_t disk_mb, const char *folder, GError **error)
{
    g_autoptr(TvDraft) raw = g_build_filename(folder, "empty.raw", NULL);
    g_autoptr(TvDraft) packed = g_build_filename(folder, "empty.qcow2", NULL);
    g_autofree char *size = g_strdup_printf("%" PRId64 "M", disk_mb);
    const char *const format[] = {
        "mke2fs", "-q",
        "-t",     "ext4",
        "-b",     "4096",
        "-I",     "256",
        "-i",     "16384",
        "-m",     "0",
        "-G",     "2048",
        "-O",     "^has_journal,^resize_inode,sparse_super2",
        "-E",     "num_backup_sb=0,lazy_itable_init=1,nodiscard,root_owner=0:0",
        raw,      size,
        NULL};
    const char *const pack[] = {"qemu-img", "convert", "-f",   "raw", "-O",
                                "qcow2",    raw,       packed, NULL};
    return tv_program_run(format, NULL, error) && tv_program_run(pack, NULL, error)
               ? tv_file_open(packed, O_RDONLY, error)
               : -1;
}

static TvVm *boot(const TvBlueprint *blueprint, int disk, const char *folder, GError **error)
{
    if (!tv_kernel_verify(blueprint->kernel->folder, error)) {
        g_prefix_error(error, TV_KERNEL_DAMAGED);
        return NULL;
    }
    g_autofd int empty = disk < 0 ? make_empty_disk(blueprint->shape.disk_mb, folder, error) : -1;
    g_autofd int initrd = MAX(disk, empty) >= 0 ? tv_initrd_make(blueprint->kernel, error) : -1;
    g_autofd int memory = initrd >= 0 ? tv_memory_new(blueprint->shape.memory_mb, error) : -1;
    const TvVmPlan plan = {
        .isolation = blueprint->isolation,
        .shape = blueprint->shape,
        .root_path = blueprint->root_path,
        .memory = memory,
        .disk = MAX(disk, empty),
        .disk_folder = folder,
        .kernel_path = blueprint->kernel->path,
        .initrd = initrd,
    };
    return memory >= 0 ? tv_vm_start(&plan, error) : NULL;
}

bool tv_template_engine(TvIsolation isolation, TvDigest *engine, GError **error)
{
    g_autofree char *qemu = tv_qemu_identity(error);
    if (!qemu)
        return false;
    g_autofree char *cpu = tv_arch_cpu_identity(tv_host_cpu()->cpuinfo, isolation);
    /* KVM decides which features and registers a guest has. */
    struct utsname host;
    const char *kvm = isolation == TV_ISOLATION_HARDWARE && uname(&host) == 0 ? host.release : NULL;
    g_autoptr(json_t) parts =
        json_pack("[ssss s*]", TV_VERSION, qemu, cpu, tv_isolation_name(isolation), kvm);
    *engine = tv_digest_json(parts);
    return true;
}

bool tv_template_suits(const TvTemplate *template, const TvHostCpu *host, TvIsolation isolation)
{
    const char *features = tv_json_text(template->manifest, "cpu_features");
    return template->isolation == isolation &&
           (!features || tv_arch_cpu_has(host->cpuinfo, features));
}

bool tv_template_build(const TvBlueprint *blueprint, int disk, const char *folder, GError **error)
{
    TvDigest engine;
    if (!tv_template_engine(blueprint->isolation, &engine, error))
        return false;
    g_autoptr(TvVm) vm = boot(blueprint, disk, folder, error);
    const int64_t ripe_at = g_get_monotonic_time() + tv_arch_least_age_us(blueprint->isolation);
    if (!vm || (blueprint->warm_up && !tv_vm_warm(vm, blueprint->warm_up, error)))
        return false;
    const int64_t early_us = ripe_at - g_get_monotonic_time();
    g_usleep((gulong)MAX(early_us, REST_US));
    if (!tv_vm_freeze(vm, error) || !tv_vm_save(vm, folder, error))
        return false;

    const TvShape *shape = &blueprint->shape;
    g_autofree char *features = tv_arch_cpu_features(tv_host_cpu()->cpuinfo, blueprint->isolation);
    g_autoptr(json_t) manifest =
        json_pack("{ss ss ss ss sI sI sI}", "engine", engine.hex, "cpu_features", features, "root",
                  blueprint->root_digest->hex, "isolation", tv_isolation_name(blueprint->isolation),
                  "memory_mb", (json_int_t)shape->memory_mb, "cpus", (json_int_t)shape->cpus,
                  "disk_mb", (json_int_t)shape->disk_mb);
    return tv_manifest_add_file(manifest, folder, TV_SAVED_DEVICES, error) &&
           tv_manifest_add_file(manifest, folder, TV_SAVED_MEMORY, error) &&
           tv_manifest_add_file(manifest, folder, TV_SAVED_DISK, error) &&
           tv_manifest_save(manifest, folder, TV_TEMPLATE_MANIFEST, TV_TEMPLATE_FORMAT, error);
}
