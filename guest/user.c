/* The user that a request's processes and files belong to. */
#include "guest/user.h"

#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool parse_id(const char *text, unsigned *id)
{
    char *end = NULL;
    const unsigned long value = strtoul(text, &end, 10);
    *id = (unsigned)value;
    return *text >= '0' && *text <= '9' && !*end && value < UINT_MAX;
}

static bool has_member(const struct group *group, const char *name)
{
    char *const *member = group->gr_mem;
    while (*member && strcmp(*member, name) != 0)
        member++;
    return *member != NULL;
}

/* getgrouplist would first try nscd's socket, which is slow on an emulated CPU. */
static void list_groups(const char *name, TvUser *user)
{
    static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;
    user->groups[0] = user->gid;
    user->group_count = 1;
    FILE *file = fopen("/etc/group", "re");
    if (!file)
        return;
    pthread_mutex_lock(&reading);
    for (const struct group *group = NULL;
         user->group_count < TV_GROUPS_MAX && (group = fgetgrent(file));)
        if (has_member(group, name))
            user->groups[user->group_count++] = group->gr_gid;
    pthread_mutex_unlock(&reading);
    fclose(file);
}

static bool find_user(const char *name, TvUser *user)
{
    char strings[4096];
    struct passwd entry;
    struct passwd *found = NULL;
    const bool numeric = parse_id(name, &user->uid);
    if (numeric)
        getpwuid_r(user->uid, &entry, strings, sizeof strings, &found);
    else
        getpwnam_r(name, &entry, strings, sizeof strings, &found);
    snprintf(user->home, sizeof user->home, "%s", found ? entry.pw_dir : "/");
    if (!found) {
        user->uid = numeric ? user->uid : 0;
        return numeric || strcmp(name, "root") == 0;
    }
    user->uid = entry.pw_uid;
    user->gid = entry.pw_gid;
    list_groups(entry.pw_name, user);
    return true;
}

static bool find_group(const char *name, TvUser *user)
{
    user->group_count = 0;
    if (parse_id(name, &user->gid))
        return true;
    char strings[8192];
    struct group entry;
    struct group *found = NULL;
    getgrnam_r(name, &entry, strings, sizeof strings, &found);
    user->gid = found ? entry.gr_gid : 0;
    return found || strcmp(name, "root") == 0;
}

bool tv_user_of(TvJob *job, TvUser *user)
{
    const char *given = tv_message_text(job->request, "user");
    char name[256];
    snprintf(name, sizeof name, "%s", given && *given ? given : "0");
    char *group = strchr(name, ':');
    if (group)
        *group++ = '\0';
    user->gid = 0;
    user->group_count = 0;
    if (!find_user(name, user))
        return tv_fault(&job->fault, 0, "there is no user %s in /etc/passwd", name);
    if (group && !find_group(group, user))
        return tv_fault(&job->fault, 0, "there is no group %s in /etc/group", group);
    return true;
}

static bool copy_path(char copy[static PATH_MAX], const char *path)
{
    errno = ENAMETOOLONG;
    return snprintf(copy, PATH_MAX, "%s", path) < PATH_MAX;
}

bool tv_user_make_folder(const TvUser *user, const char *path)
{
    char partial[PATH_MAX];
    if (!copy_path(partial, path))
        return false;
    for (char *end = partial; *end;) {
        end = strchrnul(end + 1, '/');
        const char kept = *end;
        *end = '\0';
        if (mkdir(partial, 0755) == 0 ? chown(partial, user->uid, user->gid) < 0 : errno != EEXIST)
            return false;
        *end = kept;
    }
    return true;
}

bool tv_user_make_parent(const TvUser *user, const char *path)
{
    char parent[PATH_MAX];
    return copy_path(parent, path) && tv_user_make_folder(user, dirname(parent));
}
