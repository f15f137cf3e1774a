/* A sandbox's certificate authority, and the proxy that holds it.
 *
 * The authority lies in the sandbox's folder, and so goes with its forks and snapshots: programs
 * that run in those have loaded its certificate, and would trust no other. */
#include "sandbox/network/proxies.h"

#include "base/file.h"
#include "base/json.h"

#define AUTHORITY_FILE "authority.json"
#define FORMAT 1

struct TvProxies {
    GMutex lock;
    TvAuthority *authority;
    TvProxyLease *current;
};

TvProxies *tv_proxies_new(void)
{
    TvProxies *proxies = g_new0(TvProxies, 1);
    g_mutex_init(&proxies->lock);
    return proxies;
}

void tv_proxies_free(TvProxies *proxies)
{
    tv_proxies_reset(proxies);
    g_clear_pointer(&proxies->authority, tv_authority_free);
    g_mutex_clear(&proxies->lock);
    g_free(proxies);
}

static TvAuthority *load(const char *path, GError **error)
{
    g_autoptr(json_t) stored = tv_json_load(path, error);
    const char *certificate = tv_json_text(stored, "certificate");
    const char *key = tv_json_text(stored, "key");
    if (certificate && key && tv_json_integer(stored, "format", 0) == FORMAT)
        return tv_authority_of(certificate, key);
    if (stored)
        tv_set_error(error, TV_ERROR_DAMAGED, "%s is damaged, or of another version", path);
    return NULL;
}

static TvAuthority *load_or_make(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, AUTHORITY_FILE, NULL);
    if (access(path, F_OK) == 0)
        return load(path, error);
    g_autoptr(TvAuthority) made = tv_authority_new(error);
    g_autoptr(json_t) stored = made ? json_pack("{si ss ss}", "format", FORMAT, "certificate",
                                                made->certificate, "key", made->key)
                                    : NULL;
    return made && tv_folder_make(folder, error) && tv_json_save(path, stored, error)
               ? g_steal_pointer(&made)
               : NULL;
}

bool tv_proxies_have_authority(TvProxies *proxies, const char *folder)
{
    g_autofree char *path = g_build_filename(folder, AUTHORITY_FILE, NULL);
    TV_LOCKED(&proxies->lock);
    return proxies->authority || access(path, F_OK) == 0;
}

const char *tv_proxies_certificate(TvProxies *proxies, const char *folder, GError **error)
{
    TV_LOCKED(&proxies->lock);
    if (!proxies->authority)
        proxies->authority = folder ? load_or_make(folder, error) : tv_authority_new(error);
    return proxies->authority ? proxies->authority->certificate : NULL;
}

static void clear_lease(void *data)
{
    TvProxyLease *lease = data;
    tv_proxy_end(lease->proxy);
    g_strfreev(lease->ca_files);
}

void tv_proxy_lease_end(TvProxyLease *lease)
{
    g_atomic_rc_box_release_full(lease, clear_lease);
}

static bool start(TvProxies *proxies, const char *const *ca_files, GError **error)
{
    if (!proxies->authority)
        return tv_fail(error, TV_ERROR_CONFLICT,
                       "the sandbox gets its first rules with the next command; run any in it");
    TvProxy *proxy = tv_proxy_start(&(TvProxySetup){proxies->authority, ca_files}, error);
    if (!proxy)
        return false;
    g_clear_pointer(&proxies->current, tv_proxy_lease_end);
    proxies->current = g_atomic_rc_box_new(TvProxyLease);
    *proxies->current = (TvProxyLease){proxy, g_strdupv((char **)ca_files)};
    return true;
}

TvProxyLease *tv_proxies_lease(TvProxies *proxies, const char *const *ca_files, GError **error)
{
    TV_LOCKED(&proxies->lock);
    const TvProxyLease *current = proxies->current;
    /* Starting another by itself would let a guest try an exploit until it works. */
    if (current && !tv_proxy_is_alive(current->proxy)) {
        tv_set_error(error, TV_ERROR_HOST,
                     "the sandbox's proxy has crashed, so it has no network; pause and resume the "
                     "sandbox, or use a new one");
        return NULL;
    }
    const bool fits = current && g_strv_equal((const char *const *)current->ca_files, ca_files);
    return fits || start(proxies, ca_files, error) ? g_atomic_rc_box_acquire(proxies->current)
                                                   : NULL;
}

void tv_proxies_reset(TvProxies *proxies)
{
    TV_LOCKED(&proxies->lock);
    g_clear_pointer(&proxies->current, tv_proxy_lease_end);
}
