#include "agent/system/user.h"

#include "agent/system/accounts.h"
#include "agent/system/small_file.h"
#include "base/text.h"

#include <errno.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_ACCOUNTS_SIZE ((size_t)1024 * 1024)
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* They are read for each call, because commands add users. A missing file reads as empty. */
static struct slice read_accounts(const char *path, struct buffer *text)
{
    small_file_read(path, MAX_ACCOUNTS_SIZE, text);
    return buffer_slice(text);
}

/* The C library's setgroups would change every thread. */
static bool take_identity(uid_t uid, gid_t gid, const gid_t *groups, size_t group_count)
{
    int before = errno;
    bool grouped = syscall(SYS_setgroups, group_count, groups) == 0;
    setfsgid(gid);
    setfsuid(uid);
    /* A change of identity resets this. */
    prctl(PR_SET_DUMPABLE, 0);
    bool taken = grouped && (gid_t)setfsgid((gid_t)-1) == gid && (uid_t)setfsuid((uid_t)-1) == uid;
    errno = before;
    return taken;
}

void user_enter(const struct user *user)
{
    /* It worked in user_find, and going on with the agent's own rights would be worse than a restart. */
    if (user->other && !take_identity(user->uid, user->gid, user->groups, user->group_count))
        abort();
}

void user_leave(const struct user *user)
{
    const struct container *own = user->container;
    if (user->other)
        take_identity(own->uid, own->gid, own->groups, own->group_count);
}

static bool can_become(const struct user *user)
{
    bool can = take_identity(user->uid, user->gid, user->groups, user->group_count);
    user_leave(user);
    return can;
}

static void settle(struct user *user, struct slice home)
{
    const char *working = user->container->directory;
    /* Container runtimes give "/" to a uid without an entry, and Debian gives the other to system users. */
    bool homeless = home.length < 2 || home.data[0] != '/' || slice_equal(home, SLICE("/nonexistent"));
    user->home = homeless ? text_copy(working) : text_from_slice(home);
    struct stat status;
    bool at_home = text_equal(working, "/") && stat(user->home, &status) == 0 && S_ISDIR(status.st_mode);
    user->directory = text_copy(at_home ? user->home : working);
}

bool user_find(const struct container *container, const char *name, struct user *user, struct error *error)
{
    AUTO_BUFFER struct buffer passwd_text = {0};
    AUTO_BUFFER struct buffer group_text = {0};
    struct slice passwd = read_accounts("/etc/passwd", &passwd_text);
    struct account account;
    uid_t uid = container->uid;
    bool listed = name && accounts_find_name(passwd, slice_of(name), &account);
    if (!listed) {
        /* An image without /etc/passwd still has root. */
        if (text_equal(name, "root"))
            uid = 0;
        else if (name && !accounts_parse_id(slice_of(name), &uid))
            return error_set(error, "there is no user \"%s\" in the sandbox's /etc/passwd", name);
        listed = accounts_find_uid(passwd, uid, &account);
    }
    if (!listed)
        account = (struct account){SLICE(""), SLICE(""), uid, uid};

    struct user found = {container, .uid = account.uid, .gid = container->gid, .other = account.uid != container->uid};
    if (found.other) {
        if (!listed && uid)
            return error_set(error, "there is no user %s in the sandbox's /etc/passwd", name);
        found.gid = account.gid;
        found.group_count =
            accounts_list_groups(read_accounts("/etc/group", &group_text), &account, found.groups, USER_MAX_GROUPS);
        if (!can_become(&found))
            return error_set(error, "the sandbox runs as uid %u and may not become the user \"%s\"", container->uid,
                             name);
    }
    const char *own_home = found.other ? NULL : environment_get(&container->environment, "HOME");
    settle(&found, own_home ? slice_of(own_home) : account.home);
    found.name = listed ? text_from_slice(account.name) : NULL;
    *user = found;
    return true;
}

void user_free(struct user *user)
{
    free(user->name);
    free(user->home);
    free(user->directory);
    *user = (struct user){0};
}

static void append_segments(struct buffer *out, struct slice path)
{
    while (path.length) {
        struct slice segment = slice_take(&path, '/');
        if (segment.length && !slice_equal(segment, SLICE("."))) {
            buffer_append_text(out, "/");
            buffer_append_slice(out, segment);
        }
    }
}

char *user_resolve_path(const struct user *user, const char *path)
{
    struct buffer resolved = {0};
    bool from_home = text_equal(path, "~") || text_has_prefix(path, "~/");
    if (*path != '/')
        append_segments(&resolved, slice_of(from_home ? user->home : user->directory));
    append_segments(&resolved, slice_of(path + from_home));
    if (!resolved.length)
        buffer_append_text(&resolved, "/");
    return buffer_take(&resolved);
}

void user_environment(const struct user *user, struct environment *environment)
{
    const struct environment *own = &user->container->environment;
    environment_set(environment, "PATH", DEFAULT_PATH);
    for (size_t i = 0; i < own->count; i++)
        environment_put(environment, own->entries[i]);
    environment_set(environment, "HOME", user->home);
    static const char *const names[] = {"USER", "LOGNAME"};
    for (size_t i = 0; user->name && i < ARRAY_LENGTH(names); i++) {
        if (user->other || !environment_get(own, names[i]))
            environment_set(environment, names[i], user->name);
    }
}

char *user_name_of(uid_t uid)
{
    AUTO_BUFFER struct buffer text = {0};
    struct account account;
    bool listed = accounts_find_uid(read_accounts("/etc/passwd", &text), uid, &account);
    return listed ? text_from_slice(account.name) : text_format("%u", uid);
}

char *user_group_name_of(gid_t gid)
{
    AUTO_BUFFER struct buffer text = {0};
    struct slice name = accounts_group_name(read_accounts("/etc/group", &text), gid);
    return name.length ? text_from_slice(name) : text_format("%u", gid);
}
