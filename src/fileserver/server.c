/* Reads 9P2000.L requests by a table of their fields, so that no handler sees a raw byte. */
#include "fileserver/server.h"

#include "base/file.h"
#include "fileserver/request.h"
#include "wire/tree.h"

#include <sys/socket.h>

/* size[4] type[1] tag[2] */
#define HEAD_SIZE 7
#define ERROR_REPLY 7

/* Fields: 2, 4 and 8 are numbers of that many bytes, as is 1. f is a fid in use, t any text, n the
 * name of a file, w a counted list of names, and d counted data. */
static const struct {
    const char *fields;
    TvNineHandler *handle;
} REQUESTS[UINT8_MAX + 1] = {
    [8] = {"f", tv_nine_statfs},       [12] = {"f4", tv_nine_open},
    [14] = {"fn444", tv_nine_create},  [16] = {"fnt4", tv_nine_symlink},
    [18] = {"fn4444", tv_nine_mknod},  [22] = {"f", tv_nine_readlink},
    [24] = {"f8", tv_nine_getattr},    [26] = {"f444488888", tv_nine_setattr},
    [40] = {"f84", tv_nine_readdir},   [50] = {"f4", tv_nine_fsync},
    [52] = {"f14884t", tv_nine_lock},  [54] = {"f1884t", tv_nine_getlock},
    [70] = {"ffn", tv_nine_link},      [72] = {"fn44", tv_nine_mkdir},
    [74] = {"fnfn", tv_nine_renameat}, [76] = {"fn4", tv_nine_unlinkat},
    [100] = {"4t", tv_nine_version},   [102] = {"4tt4", tv_nine_auth},
    [104] = {"44tt4", tv_nine_attach}, [108] = {"2", tv_nine_flush},
    [110] = {"f4w", tv_nine_walk},     [116] = {"f84", tv_nine_read},
    [118] = {"f8d", tv_nine_write},    [120] = {"f", tv_nine_clunk},
};

typedef struct {
    const uint8_t *next;
    size_t left;
    int fault; /* an errno value */
    size_t files, numbers;
    GPtrArray *texts;
} Reader;

static const uint8_t *take(Reader *reader, size_t size)
{
    if (size > reader->left) {
        reader->fault = EPROTO;
        return NULL;
    }
    reader->left -= size;
    reader->next += size;
    return reader->next - size;
}

static uint64_t take_number(Reader *reader, size_t size)
{
    uint64_t little = 0;
    const uint8_t *bytes = take(reader, size);
    if (bytes)
        memcpy(&little, bytes, size);
    return GUINT64_FROM_LE(little);
}

static void take_text(Reader *reader, bool is_name)
{
    const size_t size = take_number(reader, 2);
    const char *bytes = (const char *)take(reader, size);
    if (!bytes)
        return;
    char *text = g_strndup(bytes, size);
    g_ptr_array_add(reader->texts, text);
    if (strlen(text) != size || (is_name && !tv_tree_is_one_component(text)))
        reader->fault = EINVAL;
}

static void take_names(Reader *reader)
{
    const uint64_t count = take_number(reader, 2);
    if (count > TV_WALK_MAX)
        reader->fault = E2BIG;
    for (uint64_t i = 0; i < count && !reader->fault; i++)
        take_text(reader, true);
}

static void take_fid(Reader *reader, TvNineRequest *request)
{
    const uint32_t fid = (uint32_t)take_number(reader, 4);
    GTreeNode *node = g_tree_lookup_node(request->share->fids, GUINT_TO_POINTER(fid));
    if (reader->files == 0)
        request->fid = fid;
    if (node)
        request->files[reader->files++] = GPOINTER_TO_INT(g_tree_node_value(node));
    else
        reader->fault = EBADF;
}

static void take_field(Reader *reader, char field, TvNineRequest *request)
{
    if (field == 'f') {
        take_fid(reader, request);
    } else if (field == 't' || field == 'n') {
        take_text(reader, field == 'n');
    } else if (field == 'w') {
        take_names(reader);
    } else {
        const uint64_t number = take_number(reader, field == 'd' ? 4 : (size_t)(field - '0'));
        request->numbers[reader->numbers++] = number;
        if (field == 'd')
            request->data = take(reader, number);
    }
}

static int handle(TvShare *share, uint8_t type, Reader *reader, GByteArray *reply)
{
    if (!REQUESTS[type].handle)
        return EOPNOTSUPP;
    g_autoptr(GPtrArray) texts = reader->texts = g_ptr_array_new_with_free_func(g_free);
    TvNineRequest request = {.share = share, .reply = reply};
    for (const char *field = REQUESTS[type].fields; *field && !reader->fault; field++)
        take_field(reader, *field, &request);
    g_ptr_array_add(texts, NULL);
    request.texts = (char **)texts->pdata;
    return reader->fault ? reader->fault : REQUESTS[type].handle(&request);
}

/* `reader` starts at the request's type. */
static void answer(TvShare *share, Reader *reader, GByteArray *reply)
{
    const uint8_t type = (uint8_t)take_number(reader, 1);
    g_byte_array_set_size(reply, 4);
    tv_reply_number(reply, type + 1U, 1);
    tv_reply_number(reply, take_number(reader, 2), 2);
    const int fault = handle(share, type, reader, reply);
    if (fault) {
        g_byte_array_set_size(reply, HEAD_SIZE);
        reply->data[4] = ERROR_REPLY;
        tv_reply_number(reply, (uint64_t)fault, 4);
    }
    const uint32_t size = GUINT32_TO_LE(reply->len);
    memcpy(reply->data, &size, sizeof size);
}

static bool receive(int connection, void *bytes, size_t size)
{
    return recv(connection, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

static int compare_fids(const void *one, const void *other, G_GNUC_UNUSED void *data)
{
    return (GPOINTER_TO_UINT(one) > GPOINTER_TO_UINT(other)) -
           (GPOINTER_TO_UINT(one) < GPOINTER_TO_UINT(other));
}

static void close_file(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

bool tv_file_server_run(int connection, const char *folder, TvMountMode mode, GError **error)
{
    g_autoptr(TvProtected) protected = mode == TV_MOUNT_WRITABLE ? tv_protected_find(folder) : NULL;
    g_autoptr(GTree) fids = g_tree_new_full(compare_fids, NULL, NULL, close_file);
    TvShare share = {folder, mode != TV_MOUNT_READ_ONLY, protected, fids,
                     .message_max = TV_NINEP_MESSAGE_MAX};
    g_autofree uint8_t *message = g_malloc(TV_NINEP_MESSAGE_MAX);
    g_autoptr(GByteArray) reply = g_byte_array_new();

    for (uint32_t size = 0; receive(connection, &size, sizeof size);) {
        size = GUINT32_FROM_LE(size);
        if (size < HEAD_SIZE || size > TV_NINEP_MESSAGE_MAX)
            return tv_fail(error, TV_ERROR_INVALID, "the guest sent a message of %u bytes", size);
        Reader reader = {.next = message, .left = size - sizeof size};
        if (!receive(connection, message, reader.left))
            break;
        answer(&share, &reader, reply);
        if (!tv_file_write(connection, reply->data, reply->len))
            break;
    }
    return true;
}
