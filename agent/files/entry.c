#include "agent/files/entry.h"

#include "agent/files/name.h"
#include "agent/system/user.h"

#include <limits.h>
#include <time.h>
#include <unistd.h>

/* The years 1 to 9999. A client refuses a whole listing for one time outside them. */
#define EARLIEST_TIME (-62135596800)
#define LATEST_TIME 253402300799

void entry_owners_free(struct entry_owners *owners)
{
    for (size_t i = 0; i < ENTRY_KEPT_OWNERS; i++) {
        free(owners->users[i].name);
        free(owners->groups[i].name);
    }
}

static void add_text(struct buffer *out, const char *field, const char *text)
{
    buffer_printf(out, ",\"%s\":", field);
    name_to_json(out, slice_of(text));
}

static const char *owner_name(struct entry_owner *kept, unsigned id, char *(*look_up)(unsigned id))
{
    struct entry_owner *owner = &kept[id % ENTRY_KEPT_OWNERS];
    if (!owner->name || owner->id != id) {
        free(owner->name);
        *owner = (struct entry_owner){id, look_up(id)};
    }
    return owner->name;
}

static void add_permissions(struct buffer *out, mode_t mode)
{
    char text[] = "-rwxrwxrwx";
    /* By the number of the file's type. */
    text[0] = "?pc?d?b?-?l?s???"[(mode & S_IFMT) >> 12];
    for (int bit = 0; bit < 9; bit++) {
        if (!(mode & (mode_t)(S_IRUSR >> bit)))
            text[bit + 1] = '-';
    }
    add_text(out, "permissions", text);
}

static void add_time(struct buffer *out, struct timespec time)
{
    time_t seconds = MAX(EARLIEST_TIME, MIN(time.tv_sec, LATEST_TIME));
    struct tm parts;
    gmtime_r(&seconds, &parts);
    buffer_printf(out, ",\"modifiedTime\":\"%04d-%02d-%02dT%02d:%02d:%02d.%09ldZ\"", parts.tm_year + 1900,
                  parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec, time.tv_nsec);
}

/* Returns the mode of what it leads to, or its own. */
static mode_t add_target(struct buffer *out, const char *path, mode_t own_mode)
{
    char target[PATH_MAX];
    struct stat status;
    bool leads = stat(path, &status) == 0;
    if (!leads || !realpath(path, target)) {
        ssize_t length = readlink(path, target, sizeof target - 1);
        target[MAX(length, 0)] = '\0';
    }
    add_text(out, "symlinkTarget", target);
    return leads ? status.st_mode : own_mode;
}

bool entry_describe(struct buffer *out, const char *lead, const char *path, struct entry_owners *owners,
                    struct failure *failure)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return failure_of_lookup(failure, "look at", path);
    buffer_printf(out, "%s{\"size\":\"%lld\"", lead, (long long)status.st_size);
    add_text(out, "name", path[1] ? name_of_path(path) : path);
    add_text(out, "path", path);
    mode_t mode = S_ISLNK(status.st_mode) ? add_target(out, path, status.st_mode) : status.st_mode;
    buffer_printf(out, ",\"type\":\"FILE_TYPE_%s\",\"mode\":%u",
                  S_ISDIR(mode)   ? "DIRECTORY"
                  : S_ISLNK(mode) ? "SYMLINK"
                                  : "FILE",
                  mode & ACCESSPERMS);
    add_permissions(out, status.st_mode);
    add_text(out, "owner", owner_name(owners->users, status.st_uid, user_name_of));
    add_text(out, "group", owner_name(owners->groups, status.st_gid, user_group_name_of));
    add_time(out, status.st_mtim);
    buffer_append_text(out, "}");
    return true;
}
