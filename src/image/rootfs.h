/* A model of a root file system, to which layers are applied in order by the OCI rules. It holds
 * names and attributes, and for a file's content only the place where that lies. No path in it is
 * ever opened, so a layer has nothing to escape to. */
#pragma once

#include "base/units.h"

#include <sys/types.h>

#define TV_ROOTFS_ENTRIES_MAX 2000000
#define TV_ROOTFS_CHILDREN_MAX 100000
#define TV_ROOTFS_NAMES_MAX (256 * TV_MIB) /* names, link targets and extended attributes */

typedef struct {
    mode_t mode; /* with the type */
    uint32_t uid, gid;
    int64_t mtime;
    int64_t size;
    dev_t device;
    const char *target; /* of a symbolic link */
    GVariant *xattrs;   /* a(ayay), or NULL */
    /* Which entry of which layer holds the content. Layers count from 1, and 0 means no content. */
    unsigned layer, position;
} TvInode;

typedef struct TvRootfs TvRootfs;

TvRootfs *tv_rootfs_new(void);

/* Applies one entry of the layer at hand, be it a whiteout. With `same_as` it is a hard link. */
bool tv_rootfs_add(TvRootfs *rootfs, const char *path, const TvInode *inode, const char *same_as,
                   GError **error);

/* Settles the hard links that came before their targets. */
bool tv_rootfs_end_layer(TvRootfs *rootfs, GError **error);

/* Paths are relative, and the root is ".". Hard links share one inode. */
typedef bool TvRootfsVisitor(const char *path, const TvInode *inode, void *data, GError **error);

/* Visits a folder before what it holds, and names in byte order. */
bool tv_rootfs_walk(const TvRootfs *rootfs, TvRootfsVisitor *visit, void *data, GError **error);

void tv_rootfs_free(TvRootfs *rootfs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvRootfs, tv_rootfs_free)
