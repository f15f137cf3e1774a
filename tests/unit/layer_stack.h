/* Writes layers from a short notation, and lists in the same notation what they unpack to.
 *
 *   folder/   file=content   link->target   hard=>link   .wh.empty   any@MODE   lower | upper
 */
#pragma once

#include "shell.h"

#include "image/flatten.h"

#include <archive.h>
#include <archive_entry.h>

static inline struct archive *layer_begin(const char *path)
{
    struct archive *tar = archive_write_new();
    archive_write_set_format_pax_restricted(tar);
    archive_write_set_options(tar, "hdrcharset=BINARY");
    assert_int_equal(archive_write_open_filename(tar, path), ARCHIVE_OK);
    return tar;
}

/* Ends `word` at the sign, and returns what followed it. */
static inline const char *cut_at(char *word, const char *sign)
{
    char *found = strstr(word, sign);
    if (found)
        *found = '\0';
    return found ? found + strlen(sign) : NULL;
}

static inline void layer_add(struct archive *tar, const char *notation)
{
    g_autofree char *path = g_strdup(notation);
    const char *mode = cut_at(path, "@");
    const char *target = cut_at(path, "->");
    const char *same_as = cut_at(path, "=>");
    const char *content = cut_at(path, "=");
    const bool is_folder = g_str_has_suffix(path, "/");
    const mode_t type = target ? AE_IFLNK : AE_IFREG;
    const mode_t usual = is_folder ? 0755 : 0644;

    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_filetype(entry, is_folder ? AE_IFDIR : type);
    archive_entry_set_perm(entry, mode ? (mode_t)strtol(mode, NULL, 8) : usual);
    archive_entry_set_size(entry, content ? (int64_t)strlen(content) : 0);
    if (target)
        archive_entry_set_symlink(entry, target);
    if (same_as)
        archive_entry_set_hardlink(entry, same_as);
    assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
    if (content)
        archive_write_data(tar, content, strlen(content));
    archive_entry_free(entry);
}

/* Returns their names, which are layer-00.tar and so on. */
static inline GStrv write_layers(const char *notation)
{
    shell("rm -f layer-*");
    GStrv layers = g_strsplit(notation, "|", -1);
    for (unsigned i = 0; layers[i]; i++) {
        g_auto(GStrv) words = g_strsplit(layers[i], " ", -1);
        g_free(layers[i]);
        layers[i] = g_strdup_printf("layer-%02u.tar", i);
        struct archive *tar = layer_begin(layers[i]);
        for (char **word = words; *word; word++)
            if (**word)
                layer_add(tar, *word);
        archive_write_free(tar);
    }
    return layers;
}

static inline void list_file(const char *path, const char *shown, const struct stat *status,
                             GHashTable *seen, GString *listing)
{
    const char *first = g_hash_table_lookup(seen, GSIZE_TO_POINTER(status->st_ino));
    if (first) {
        g_string_append_printf(listing, "=>%s", first);
        return;
    }
    g_hash_table_insert(seen, GSIZE_TO_POINTER(status->st_ino), g_strdup(shown));
    const bool is_link = S_ISLNK(status->st_mode);
    g_autofree char *text = is_link ? g_file_read_link(path, NULL) : scratch_read(path);
    if (*text)
        g_string_append_printf(listing, "%s%s", is_link ? "->" : "=", text);
    if (!is_link && (status->st_mode & ALLPERMS) != 0644)
        g_string_append_printf(listing, "@%o", status->st_mode & ALLPERMS);
}

static inline void list_folder(const char *folder, size_t root_length, GHashTable *seen,
                               GString *listing)
{
    g_auto(GStrv) names = tv_folder_list(folder);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);
        struct stat status;
        assert_int_equal(lstat(path, &status), 0);
        g_string_append_printf(listing, "%s%s", listing->len ? " " : "", path + root_length + 1);
        if (!S_ISDIR(status.st_mode)) {
            list_file(path, path + root_length + 1, &status, seen, listing);
            continue;
        }
        const mode_t mode = status.st_mode & ALLPERMS;
        g_string_append_printf(listing, mode == 0755 ? "/" : "/@%o", mode);
        list_folder(path, root_length, seen, listing);
    }
}

static inline char *list_tree(const char *root)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    GString *listing = g_string_new(NULL);
    list_folder(root, strlen(root), seen, listing);
    return g_string_free(listing, false);
}

/* Flattens them into root.squashfs, and lists that. */
static inline char *flatten_files(const char *base, char *const *layers, GError **error)
{
    if (!tv_flatten(base, (const char *const *)layers, "root.squashfs", error))
        return NULL;
    shell("set -o pipefail; rm -rf ours; mkdir ours; sqfs2tar root.squashfs | tar -xp -C ours");
    return list_tree("ours");
}

static inline char *flatten(const char *notation, GError **error)
{
    g_auto(GStrv) layers = write_layers(notation);
    return flatten_files(NULL, layers, error);
}

/* What umoci makes of the layers that were written last; NULL if it refuses them. */
static inline char *unpack_with_umoci(void)
{
    g_autofree char *outcome = shell_output(
        "rm -rf oci theirs; umoci init --layout oci; umoci new --image oci:it;"
        "for layer in layer-*; do umoci raw add-layer --image oci:it $layer; done;"
        "umoci raw unpack --rootless --image oci:it theirs 2>/dev/null || echo refused");
    return *outcome ? NULL : list_tree("theirs");
}
