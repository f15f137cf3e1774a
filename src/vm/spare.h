/* A jailed QEMU that is started ahead, and has run no guest. It saves the next restore of its
 * template most of its time, whatever that restores. Thread-safe. */
#pragma once

#include "vm/template.h"

typedef struct TvSpare TvSpare;

TvSpare *tv_spare_new(const char *disk_folder);
void tv_spare_free(TvSpare *spare);

/* What a VM that was saved has in place of its template's. */
typedef struct {
    const char *root_path; /* with the same content */
    GBytes *devices;
    int changes;
    int disk;
} TvSavedVm;

/* Restores `saved`, or for NULL the template itself. The next spare is one for this template. */
TvVm *tv_spare_restore(TvSpare *spare, TvTemplate *template, const TvSavedVm *saved,
                       GError **error);

/* Replaces it, if it shares the memory that this template has let go of. */
void tv_spare_shed(TvSpare *spare, const TvTemplate *template);
