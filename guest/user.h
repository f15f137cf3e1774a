/* The user that a request's processes and files belong to. */
#pragma once

#include "guest/agent.h"

#include <limits.h>
#include <sys/types.h>

#define TV_GROUPS_MAX 64

typedef struct {
    uid_t uid;
    gid_t gid;
    gid_t groups[TV_GROUPS_MAX];
    int group_count;
    char home[PATH_MAX];
} TvUser;

/* Reads the request's `user`, which has the form of a Dockerfile's USER: NAME or UID, and
 * optionally :GROUP or :GID. Without one it is root. */
bool tv_user_of(TvJob *job, TvUser *user);

/* Makes the folder and its parents where they are missing, for the user. False with errno set. */
bool tv_user_make_folder(const TvUser *user, const char *path);
bool tv_user_make_parent(const TvUser *user, const char *path);
