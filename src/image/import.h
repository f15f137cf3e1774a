/* Turns layers into an image of the catalog, with all reading of them done in a jail. */
#pragma once

#include "base/progress.h"
#include "image/catalog.h"

typedef struct {
    const char *state;
    const char *name;   /* that the image gets */
    const char *source; /* where it came from, for people */
    const TvProgress *progress;
    int cancel_fd; /* cancels by hanging up; -1 for none */
} TvImport;

/* Each returns the catalog's record. */

/* `folder` is what tv_image_fetch made. */
json_t *tv_import_fetched(const TvImport *import, const char *folder, GError **error);

/* A tar file over a squashfs, each of mode 0444 or NULL. `settings` are those of tv_image_seal. */
json_t *tv_import_layer(const TvImport *import, const char *base, const char *layer,
                        const json_t *settings, GError **error);
