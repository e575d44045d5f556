/*
 * The user that a call acts as, and where that user's paths lead.
 *
 * A relative path starts at `directory`, where commands start too. That is the container's working directory, or the
 * user's home if the container has none but "/". `~` is the home. A user without a home has the working directory as
 * one.
 */
#pragma once

#include "agent/system/container.h"

#define USER_MAX_GROUPS 64

/* Only user.c writes it. A zeroed one may be freed. */
struct user {
    const struct container *container;
    char *name; /* NULL if /etc/passwd does not have the uid */
    char *home, *directory;
    uid_t uid;
    gid_t gid;
    bool other; /* than the container's own. Only then are the groups set */
    gid_t groups[USER_MAX_GROUPS];
    size_t group_count;
};

#define AUTO_USER CLEANUP(user_free)

/*
 * `name` is a name or a number from /etc/passwd, or NULL for the container's own user, which never fails. It fails for
 * an unknown user, and for one that the agent cannot become. Answer that as RPC_UNAUTHENTICATED, or with 401.
 */
bool user_find(const struct container *container, const char *name, struct user *user, struct error *error);
void user_free(struct user *user);

/*
 * Between these two, the calling thread uses files with the user's rights, and the user owns what it creates. Leave
 * before returning to the loop. Both keep errno, and cost nothing for the container's own user.
 */
void user_enter(const struct user *user);
void user_leave(const struct user *user);

/* An absolute path for the caller to free, without "." and needless slashes. ".." stays, for links' sake. */
char *user_resolve_path(const struct user *user, const char *path);
/* Sets an empty environment to the container's, with this user's HOME, USER and LOGNAME, and a PATH if it has none. */
void user_environment(const struct user *user, struct environment *environment);

/* The name of a file's owner or group, or else its number. The caller frees it. Each call reads a file. */
char *user_name_of(uid_t uid);
char *user_group_name_of(gid_t gid);
