/* Copies an image from where it is kept. This is for the client: skopeo needs the user's own
 * logins, proxy and working folder. */
#pragma once

#include "base/progress.h"
#include "image/catalog.h"

typedef struct {
    const char *source;   /* TRANSPORT:DETAILS, as skopeo has it */
    bool insecure;        /* allow plain HTTP, and any certificate */
    const char *cert_dir; /* of CAs (*.crt) and client certificates, or NULL */
    const char *authfile; /* or NULL */
} TvFetch;

/* Returns the folder on the workbench that holds the copy. skopeo's
 * progress goes to stderr. */
char *tv_image_fetch(const TvFetch *fetch, const TvWorkbench *bench, const TvProgress *progress,
                     GError **error);
