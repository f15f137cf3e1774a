/* Makes one squashfs of an image's layers. The bytes are hostile, so this runs only in a jail. */
#pragma once

#include "base/error.h"

/* `base` is a squashfs that lies beneath the layers, or NULL. `layers` are paths of tar files. */
bool tv_flatten(const char *base, const char *const *layers, const char *output, GError **error);
