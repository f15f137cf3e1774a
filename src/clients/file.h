/* Reads and replaces a client's config file. */
#pragma once

#include "clients/document.h"

/* *text, for g_free, is NULL when there is no such file. */
bool tv_client_file_read(const char *path, char **text, GError **error);

/* No text is an empty document. */
TvDocument *tv_client_file_parse(const char *path, const char *text, GError **error);

/* In one step, and keeping the file's owner and mode; NULL removes it. `path` must be no link. */
bool tv_client_file_write(const char *path, const char *text, GError **error);

/* The real path, for a file that need not exist. */
char *tv_client_file_target(const char *path);

bool tv_client_file_is_tracked(const char *path, bool *tracked, GError **error);
