#include "agent/files/removal.h"

#include "agent/files/directory.h"
#include "agent/files/name.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Of the path to the deepest directory. The kernel has no limit, since names are opened one by one. */
#define MAX_PATH_LENGTH ((size_t)64 * 1024)

struct identity {
    dev_t device;
    ino_t inode;
};

struct removal {
    struct buffer path;    /* of `directory`, or of the top before there is one */
    struct buffer parents; /* the identity of each directory above `directory`, from the top down */
    DIR *directory;
};

struct removal *removal_new(const char *path)
{
    struct removal *removal = memory_new(struct removal);
    buffer_append_text(&removal->path, path);
    return removal;
}

void removal_free(struct removal *removal)
{
    directory_close(&removal->directory);
    buffer_free(&removal->path);
    buffer_free(&removal->parents);
    free(removal);
}

static struct identity identity_of(DIR *directory)
{
    struct stat status = {0};
    fstat(dirfd(directory), &status);
    return (struct identity){status.st_dev, status.st_ino};
}

/* Removes a file or an empty directory, or else opens the directory. False and errno if it can do neither. */
static bool remove_or_open(int base, const char *name, DIR **opened)
{
    struct stat status;
    if (fstatat(base, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    bool is_directory = S_ISDIR(status.st_mode);
    if (unlinkat(base, name, is_directory ? AT_REMOVEDIR : 0) == 0 || errno == ENOENT)
        return true;
    return is_directory && (*opened = directory_open(base, name));
}

static bool take_entry(struct removal *removal, const char *name, struct failure *failure)
{
    DIR *child = NULL;
    bool done = remove_or_open(dirfd(removal->directory), name, &child);
    if (done && !child)
        return true;
    int number = done ? ENAMETOOLONG : errno;
    buffer_printf(&removal->path, "/%s", name);
    struct identity parent = identity_of(removal->directory);
    buffer_append(&removal->parents, &parent, sizeof parent);
    directory_close(&removal->directory);
    removal->directory = child;
    errno = number;
    return (done && removal->path.length <= MAX_PATH_LENGTH) || failure_of_call(failure, "remove", removal->path.data);
}

/* The parent is read from its start again, where nothing is left of what came before this directory. */
static bool go_up(struct removal *removal, struct failure *failure)
{
    char *path = removal->path.data;
    DIR *parent = directory_open(dirfd(removal->directory), "..");
    if (!parent)
        return failure_of_call(failure, "remove", path);
    directory_close(&removal->directory);
    removal->directory = parent;
    struct identity expected, found = identity_of(parent);
    removal->parents.length -= sizeof expected;
    memcpy(&expected, removal->parents.data + removal->parents.length, sizeof expected);
    if (found.device != expected.device || found.inode != expected.inode)
        return failure_set(failure, EBUSY, "a directory was moved while it was being removed: %s", path);
    const char *name = name_of_path(path);
    if (unlinkat(dirfd(parent), name, AT_REMOVEDIR) != 0 && errno != ENOENT)
        return failure_of_call(failure, "remove", path);
    removal->path.length = (size_t)(name - 1 - path);
    path[removal->path.length] = '\0';
    return true;
}

bool removal_step(struct removal *removal, struct failure *failure)
{
    const char *path = removal->path.data;
    if (!removal->directory)
        return remove_or_open(AT_FDCWD, path, &removal->directory) ? removal->directory != NULL
                                                                   : failure_of_call(failure, "remove", path);
    const struct dirent *entry = directory_next(removal->directory);
    if (entry)
        return take_entry(removal, entry->d_name, failure);
    if (!errno && removal->parents.length)
        return go_up(removal, failure);
    if (errno || (rmdir(path) != 0 && errno != ENOENT))
        failure_of_call(failure, "remove", path);
    return false;
}
