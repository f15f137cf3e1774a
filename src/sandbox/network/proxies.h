/* A sandbox's certificate authority, and the proxy that holds it. Thread-safe. */
#pragma once

#include "egress/link.h"

typedef struct TvProxies TvProxies;

TvProxies *tv_proxies_new(void);
void tv_proxies_free(TvProxies *proxies);

/* Whether there is an authority, at hand or in the sandbox's folder. */
bool tv_proxies_have_authority(TvProxies *proxies, const char *folder);

/* The authority's, which is loaded from the folder, or made and stored there. With no folder it is
 * only made. */
const char *tv_proxies_certificate(TvProxies *proxies, const char *folder, GError **error);

/* A proxy ends with the last lease on it. */
typedef struct {
    TvProxy *proxy;
    GStrv ca_files;
} TvProxyLease;

/* Starts one on first use, and another when `ca_files` has changed. After a crash it refuses. */
TvProxyLease *tv_proxies_lease(TvProxies *proxies, const char *const *ca_files, GError **error);

void tv_proxy_lease_end(TvProxyLease *lease);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvProxyLease, tv_proxy_lease_end)

/* Lets go of the proxy, and forgets a crash. */
void tv_proxies_reset(TvProxies *proxies);
