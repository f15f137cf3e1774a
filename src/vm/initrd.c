/* The archive that a guest's kernel starts from: the agent and the kernel's modules. */
#include "vm/initrd.h"

#include "base/file.h"
#include "base/late_archive.h"
#include "wire/embed.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

TV_EMBED(tv_agent, "agent");

#define MODULE_MAX ((size_t)64 * 1024 * 1024)
#define CONSOLE_DEVICE makedev(5, 1)

static bool add(struct archive *archive, const char *name, mode_t mode, const void *bytes,
                size_t size)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_nlink(entry, 1);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_entry_set_rdev(entry, S_ISCHR(mode) ? CONSOLE_DEVICE : 0);
    const bool added = archive_write_header(archive, entry) == ARCHIVE_OK &&
                       (!size || archive_write_data(archive, bytes, size) == (la_ssize_t)size);
    archive_entry_free(entry);
    return added;
}

static bool add_modules(struct archive *archive, const char *folder)
{
    g_auto(GStrv) names = tv_folder_list(folder);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);
        g_autofree char *inside = g_build_filename("modules", *name, NULL);
        g_autoptr(GBytes) module = tv_file_load(path, MODULE_MAX, NULL);
        if (!module || !add(archive, inside, S_IFREG | 0444, g_bytes_get_data(module, NULL),
                            g_bytes_get_size(module)))
            return false;
    }
    return true;
}

int tv_initrd_make(const TvKernel *kernel, GError **error)
{
    g_autofd int fd = memfd_create("initrd", MFD_CLOEXEC);
    struct archive *archive = archive_write_new();
    const bool made = fd >= 0 && archive_write_set_format_cpio_newc(archive) == ARCHIVE_OK &&
                      archive_write_open_fd(archive, fd) == ARCHIVE_OK &&
                      add(archive, "init", S_IFREG | 0755, tv_agent, TV_EMBEDDED_SIZE(tv_agent)) &&
                      add(archive, "dev", S_IFDIR | 0755, NULL, 0) &&
                      add(archive, "dev/console", S_IFCHR | 0600, NULL, 0) &&
                      add(archive, "modules", S_IFDIR | 0755, NULL, 0) &&
                      add_modules(archive, kernel->modules_folder) &&
                      archive_write_close(archive) == ARCHIVE_OK;
    if (!made)
        tv_set_errno(error, "cannot pack the guest's agent and modules");
    archive_write_free(archive);
    return made ? g_steal_fd(&fd) : -1;
}

static void *digest_agent(void *digest)
{
    *(TvDigest *)digest = tv_digest_bytes(tv_agent, TV_EMBEDDED_SIZE(tv_agent));
    return digest;
}

const TvDigest *tv_agent_digest(void)
{
    static GOnce once = G_ONCE_INIT;
    static TvDigest digest;
    return g_once(&once, digest_agent, &digest);
}
