/* A model of a root file system, to which layers are applied in order by the OCI rules. */
#include "image/rootfs.h"

#include <limits.h>
#include <sys/stat.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define HOPS_MAX 40 /* as in Linux */
/* Links can make a short name take many steps, so all lookups share one allowance. */
#define STEPS_MAX 100000000

typedef struct Node {
    const char *name;
    struct Node *parent;
    size_t path_length;
    GTree *children; /* of a folder alone */
    TvInode own;
    const TvInode *inode; /* `own`, unless this is a hard link; NULL while that is unsettled */
    const char *same_as;
    unsigned written_in; /* the last layer to write this, or anything below it */
    unsigned emptied_in;
} Node;

struct TvRootfs {
    Node *root;
    GPtrArray *nodes; /* owns even those that are gone, since a hard link may outlive its target */
    GPtrArray *unsettled;
    GStringChunk *names;
    unsigned layer;
    int64_t entries, name_bytes, steps;
};

static const TvInode IMPLIED_FOLDER = {.mode = S_IFDIR | 0755};

static void node_free(void *data)
{
    Node *node = data;
    g_clear_pointer(&node->children, g_tree_unref);
    g_clear_pointer(&node->own.xattrs, g_variant_unref);
    g_free(node);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

static const char *keep_text(TvRootfs *rootfs, const char *text)
{
    if (!text)
        return NULL;
    rootfs->name_bytes += (int64_t)strlen(text);
    return g_string_chunk_insert(rootfs->names, text);
}

static void set_attributes(TvRootfs *rootfs, Node *node, const TvInode *inode)
{
    g_clear_pointer(&node->own.xattrs, g_variant_unref);
    node->own = *inode;
    node->own.target = keep_text(rootfs, inode->target);
    if (inode->xattrs)
        rootfs->name_bytes += (int64_t)g_variant_get_size(g_variant_ref(inode->xattrs));
    for (Node *above = node; above && above->written_in != rootfs->layer; above = above->parent)
        above->written_in = rootfs->layer;
}

static Node *node_new(TvRootfs *rootfs, Node *parent, const char *name, const TvInode *inode)
{
    Node *node = g_new(Node, 1);
    *node = (Node){
        .name = keep_text(rootfs, name),
        .parent = parent,
        .path_length = parent ? parent->path_length + 1 + strlen(name) : 0,
        .children = S_ISDIR(inode->mode) ? g_tree_new(compare_names) : NULL,
        .inode = &node->own,
    };
    set_attributes(rootfs, node, inode);
    g_ptr_array_add(rootfs->nodes, node);
    return node;
}

/* Takes the place of whatever had that name. */
static Node *insert(TvRootfs *rootfs, Node *folder, const char *name, const TvInode *inode,
                    GError **error)
{
    if (strlen(name) > NAME_MAX || folder->path_length + 1 + strlen(name) >= PATH_MAX)
        tv_set_error(error, TV_ERROR_INVALID, "the name is longer than Linux allows");
    else if (g_str_has_prefix(name, WHITEOUT))
        tv_set_error(error, TV_ERROR_INVALID, "it lies beneath a whiteout");
    else if (g_tree_nnodes(folder->children) >= TV_ROOTFS_CHILDREN_MAX)
        tv_set_error(error, TV_ERROR_EXHAUSTED, "a folder may hold %d entries at most",
                     TV_ROOTFS_CHILDREN_MAX);
    else {
        Node *node = node_new(rootfs, folder, name, inode);
        g_tree_replace(folder->children, (char *)node->name, node);
        return node;
    }
    return NULL;
}

typedef struct {
    TvRootfs *rootfs;
    bool making; /* the folders that are missing */
    int hops;
    Node *at; /* NULL once the path leads nowhere */
} Lookup;

static bool follow(Lookup *lookup, const char *path, GError **error);

static bool enter(Lookup *lookup, const char *name, GError **error)
{
    Node *folder = lookup->at;
    if (++lookup->rootfs->steps > STEPS_MAX)
        return tv_fail(error, TV_ERROR_EXHAUSTED, "the image's links take too long to follow");
    if (g_str_equal(name, "..") && folder->parent)
        lookup->at = folder->parent;
    if (!*name || g_str_equal(name, ".") || g_str_equal(name, ".."))
        return true;

    Node *child = g_tree_lookup(folder->children, name);
    if (child && child->inode && S_ISLNK(child->inode->mode))
        return ++lookup->hops <= HOPS_MAX
                   ? follow(lookup, child->inode->target, error)
                   : tv_fail(error, TV_ERROR_INVALID, "it lies beneath a loop of links");
    lookup->at = child && child->children ? child : NULL;
    if (lookup->at || !lookup->making)
        return true;
    if (child)
        return tv_fail(error, TV_ERROR_INVALID, "it lies beneath something that is no folder");
    lookup->at = insert(lookup->rootfs, folder, name, &IMPLIED_FOLDER, error);
    return lookup->at != NULL;
}

/* As the guest will: an absolute path starts at the image's root, and ".." stops there. */
static bool follow(Lookup *lookup, const char *path, GError **error)
{
    if (*path == '/')
        lookup->at = lookup->rootfs->root;
    g_autofree char *copy = g_strdup(path);
    char *rest = copy;
    while (rest && lookup->at)
        if (!enter(lookup, strsep(&rest, "/"), error))
            return false;
    return true;
}

static bool check_path(const char *path, GError **error)
{
    if (strlen(path) >= PATH_MAX)
        return tv_fail(error, TV_ERROR_INVALID, "the name is longer than Linux allows");
    g_autofree char *framed = g_strconcat("/", path, "/", NULL);
    return !strstr(framed, "/../") ||
           tv_fail(error, TV_ERROR_INVALID, "a name with .. could lead out of the image");
}

/* Finds the folder of a checked path, or sets it to NULL. */
static bool find_folder(TvRootfs *rootfs, const char *path, bool making, Node **folder,
                        GError **error)
{
    g_autofree char *whole = g_canonicalize_filename(path, "/");
    g_autofree char *parent = g_path_get_dirname(whole);
    Lookup lookup = {rootfs, making};
    const bool followed = follow(&lookup, parent, error);
    *folder = lookup.at;
    return followed;
}

/* The last component of a checked path, or "/" for the root. */
static char *name_of(const char *path)
{
    g_autofree char *whole = g_canonicalize_filename(path, "/");
    return g_path_get_basename(whole);
}

static void empty_folder(const TvRootfs *rootfs, Node *folder);

/* A whiteout hides the layers below, wherever in its own layer it stands. */
static void white_out(const TvRootfs *rootfs, Node *node)
{
    if (node->written_in != rootfs->layer)
        g_tree_remove(node->parent->children, node->name);
    else if (node->children)
        empty_folder(rootfs, node);
}

static void empty_folder(const TvRootfs *rootfs, Node *folder)
{
    if (folder->emptied_in == rootfs->layer)
        return;
    folder->emptied_in = rootfs->layer;
    for (GTreeNode *next = g_tree_node_first(folder->children); next;) {
        Node *child = g_tree_node_value(next);
        white_out(rootfs, child);
        next = g_tree_upper_bound(folder->children, child->name);
    }
}

static bool add_whiteout(TvRootfs *rootfs, const char *path, const char *name, GError **error)
{
    Node *folder = NULL;
    if (!find_folder(rootfs, path, false, &folder, error))
        return false;
    Node *hidden = folder ? g_tree_lookup(folder->children, name + strlen(WHITEOUT)) : NULL;
    if (hidden)
        white_out(rootfs, hidden);
    else if (folder && g_str_equal(name, OPAQUE))
        empty_folder(rootfs, folder);
    return true;
}

/* What a hard link to `path` shares; NULL while there is nothing yet. */
static bool find_shared(TvRootfs *rootfs, const char *path, const TvInode **shared, GError **error)
{
    *shared = NULL;
    for (int hops = 0; path && !*shared && hops < HOPS_MAX; hops++) {
        Node *folder = NULL;
        if (!find_folder(rootfs, path, false, &folder, error))
            return false;
        g_autofree char *name = name_of(path);
        const Node *node = folder ? g_tree_lookup(folder->children, name) : NULL;
        if (node && node->children)
            return tv_fail(error, TV_ERROR_INVALID, "a hard link leads to a folder");
        *shared = node ? node->inode : NULL;
        path = node ? node->same_as : NULL;
    }
    return true;
}

static bool add_hard_link(TvRootfs *rootfs, Node *folder, const char *name, const TvInode *inode,
                          const char *same_as, GError **error)
{
    const TvInode *shared = NULL;
    if (!check_path(same_as, error) || !find_shared(rootfs, same_as, &shared, error))
        return false;
    const TvInode empty = {S_IFREG | (inode->mode & ALLPERMS), inode->uid, inode->gid,
                           inode->mtime};
    Node *node = insert(rootfs, folder, name, &empty, error);
    /* A packer that links equal files may have linked an empty one to a whiteout. */
    g_autofree char *target_name = name_of(same_as);
    if (!node || g_str_has_prefix(target_name, WHITEOUT))
        return node != NULL;

    node->inode = shared;
    if (!shared) {
        node->same_as = keep_text(rootfs, same_as);
        g_ptr_array_add(rootfs->unsettled, node);
    }
    return true;
}

static bool add_entry(TvRootfs *rootfs, const char *path, const char *name, const TvInode *inode,
                      const char *same_as, GError **error)
{
    const bool is_root = *name == '/';
    const bool is_folder = S_ISDIR(inode->mode) && !same_as;
    if (is_root && !is_folder)
        return tv_fail(error, TV_ERROR_INVALID, "the root must be a folder");
    if (S_ISLNK(inode->mode) && !same_as &&
        (!inode->target || !*inode->target || strlen(inode->target) >= PATH_MAX))
        return tv_fail(error, TV_ERROR_INVALID, "the link's target is empty or too long");

    Node *folder = NULL;
    if (!find_folder(rootfs, path, true, &folder, error))
        return false;
    if (same_as)
        return add_hard_link(rootfs, folder, name, inode, same_as, error);
    Node *present = is_root ? rootfs->root : g_tree_lookup(folder->children, name);
    if (!is_folder || !present || !present->children)
        return insert(rootfs, folder, name, inode, error) != NULL;
    set_attributes(rootfs, present, inode);
    return true;
}

bool tv_rootfs_add(TvRootfs *rootfs, const char *path, const TvInode *inode, const char *same_as,
                   GError **error)
{
    if (++rootfs->entries > TV_ROOTFS_ENTRIES_MAX || rootfs->nodes->len > TV_ROOTFS_ENTRIES_MAX)
        return tv_fail(error, TV_ERROR_EXHAUSTED, "an image's layers may hold %d entries at most",
                       TV_ROOTFS_ENTRIES_MAX);
    if (rootfs->name_bytes > TV_ROOTFS_NAMES_MAX)
        return tv_fail(error, TV_ERROR_EXHAUSTED,
                       "an image's names and attributes may take %d MiB at most",
                       (int)(TV_ROOTFS_NAMES_MAX / TV_MIB));
    if (!check_path(path, error))
        return false;
    g_autofree char *name = name_of(path);
    return g_str_has_prefix(name, WHITEOUT) ? add_whiteout(rootfs, path, name, error)
                                            : add_entry(rootfs, path, name, inode, same_as, error);
}

bool tv_rootfs_end_layer(TvRootfs *rootfs, GError **error)
{
    for (unsigned i = 0; i < rootfs->unsettled->len; i++) {
        Node *node = rootfs->unsettled->pdata[i];
        const TvInode *shared = NULL;
        if (!find_shared(rootfs, node->same_as, &shared, error))
            return false;
        if (!shared)
            return tv_fail(error, TV_ERROR_INVALID,
                           "a hard link leads to %s, which the image does not hold", node->same_as);
        node->inode = shared;
    }
    g_ptr_array_set_size(rootfs->unsettled, 0);
    rootfs->layer++;
    return true;
}

static bool walk_below(const Node *folder, GString *path, TvRootfsVisitor *visit, void *data,
                       GError **error)
{
    const size_t length = path->len;
    for (GTreeNode *at = g_tree_node_first(folder->children); at; at = g_tree_node_next(at)) {
        const Node *node = g_tree_node_value(at);
        g_string_append(g_string_truncate(path, length), node->name);
        if (!visit(path->str, node->inode, data, error) ||
            (node->children && !walk_below(node, g_string_append_c(path, '/'), visit, data, error)))
            return false;
    }
    return true;
}

bool tv_rootfs_walk(const TvRootfs *rootfs, TvRootfsVisitor *visit, void *data, GError **error)
{
    g_autoptr(GString) path = g_string_new(NULL);
    return visit(".", rootfs->root->inode, data, error) &&
           walk_below(rootfs->root, path, visit, data, error);
}

TvRootfs *tv_rootfs_new(void)
{
    TvRootfs *rootfs = g_new(TvRootfs, 1);
    *rootfs = (TvRootfs){
        .nodes = g_ptr_array_new_with_free_func(node_free),
        .unsettled = g_ptr_array_new(),
        .names = g_string_chunk_new(64 * TV_KIB),
        .layer = 1,
    };
    rootfs->root = node_new(rootfs, NULL, "", &IMPLIED_FOLDER);
    return rootfs;
}

void tv_rootfs_free(TvRootfs *rootfs)
{
    g_ptr_array_unref(rootfs->nodes);
    g_ptr_array_unref(rootfs->unsettled);
    g_string_chunk_free(rootfs->names);
    g_free(rootfs);
}
