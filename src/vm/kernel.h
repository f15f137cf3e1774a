/* The guest's kernel, which every image boots with. */
#pragma once

#include "base/digest.h"

#define TV_KERNEL_DAMAGED "the kernel is damaged, and `toolvm setup` repairs it: "

typedef struct {
    TvDigest digest; /* of the kernel and its modules */
    char *folder;
    char *path;           /* an uncompressed ELF, mode 0444 */
    char *modules_folder; /* uncompressed modules, whose names sort in load order */
} TvKernel;

/* Opens a folder that holds kernel.json, vmlinux and modules/. It reads the manifest alone. */
TvKernel *tv_kernel_open(const char *folder, GError **error);

/* Makes a kernel of a folder that holds vmlinux and modules/. */
bool tv_kernel_seal(const char *folder, GError **error);

/* Reads the kernel and its modules, and compares them with the manifest. */
bool tv_kernel_verify(const char *folder, GError **error);

void tv_kernel_free(TvKernel *kernel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvKernel, tv_kernel_free)
