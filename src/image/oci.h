/* Reads an image that skopeo has copied to a `dir:`. Like the layers, this is for the jail. */
#pragma once

#include "base/error.h"

#define TV_OCI_OS "linux"
#define TV_OCI_ARCHITECTURE "amd64"
#define TV_OCI_PLATFORM TV_OCI_OS "/" TV_OCI_ARCHITECTURE

/* Returns the settings that tv_image_seal takes, and gives the layers' paths, lowest first. */
json_t *tv_oci_read(const char *folder, GStrv *layers, GError **error);
