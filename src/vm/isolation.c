/* Chooses between hardware virtualisation and emulation. */
#include "vm/isolation.h"

#include "vm/arch.h"

#include <fcntl.h>

gid_t tv_kvm_group(void)
{
    struct stat device;
    return stat(TV_KVM_DEVICE, &device) == 0 ? device.st_gid : 0;
}

static int try_kvm(void)
{
    struct stat device;
    g_autofd int fd = open(TV_KVM_DEVICE, O_RDWR | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &device) < 0)
        return errno;
    /* Root's jails are not root, and join any group but root's. */
    const bool open_to_jails = geteuid() != 0 || device.st_mode & S_IWOTH ||
                               (device.st_gid != 0 && device.st_mode & S_IWGRP);
    return open_to_jails ? 0 : EACCES;
}

static void *read_host_cpu(G_GNUC_UNUSED void *data)
{
    static TvHostCpu host = {"", try_kvm};
    char *text = NULL;
    if (g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL)) {
        char *second_cpu = strstr(text, "\n\n");
        if (second_cpu)
            *second_cpu = '\0';
        host.cpuinfo = text;
    }
    return &host;
}

const TvHostCpu *tv_host_cpu(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, read_host_cpu, NULL);
}

bool tv_isolation_choose(const TvHostCpu *host, TvIsolation wanted, TvIsolation *chosen,
                         GError **error)
{
    *chosen = TV_ISOLATION_EMULATED;
    if (wanted == TV_ISOLATION_EMULATED)
        return true;
    if (!tv_arch_can_virtualise(host->cpuinfo))
        return wanted == TV_ISOLATION_AUTO ||
               tv_fail(error, TV_ERROR_HOST,
                       "the config asks for hardware isolation, but this CPU shows neither vmx nor "
                       "svm; turn on virtualisation in the firmware, or nested virtualisation if "
                       "this host is a VM");

    const int failure = host->try_kvm();
    if (failure)
        return tv_fail(
            error, TV_ERROR_HOST,
            "this CPU has virtualisation, but " TV_KVM_DEVICE " cannot be used (%s); %s. "
            "To run emulated instead, put `isolation: emulated` in the config",
            g_strerror(failure),
            failure == EACCES || failure == EPERM
                ? "see that its group is kvm and its mode 0660, run `sudo usermod -aG "
                  "kvm $USER`, log in again and run `toolvm stop`"
                : "run `sudo modprobe kvm_intel` or `sudo modprobe kvm_amd`, or pass the "
                  "device to this container");
    *chosen = TV_ISOLATION_HARDWARE;
    return true;
}
