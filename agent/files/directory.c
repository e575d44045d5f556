#include "agent/files/directory.h"

#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

char *directory_of(const char *path)
{
    size_t length = (size_t)(strrchr(path, '/') - path);
    return text_from_slice((struct slice){path, MAX(length, 1)});
}

bool directory_make_parents(const char *path, struct failure *failure)
{
    AUTO_FREE char *parent = directory_of(path);
    struct stat status;
    /* Found later, this would leave the directories before it behind. */
    for (struct slice rest = slice_of(path); rest.length;) {
        if (slice_take(&rest, '/').length > NAME_MAX)
            return failure_set(failure, ENAMETOOLONG, "a name is too long, with over %d bytes: %s", NAME_MAX, path);
    }
    if (stat(parent, &status) == 0)
        return true;
    for (char *end = parent; *end;) {
        end = strchrnul(end + 1, '/');
        char cut = *end;
        *end = '\0';
        if (stat(parent, &status) != 0 && mkdir(parent, 0777) != 0 && errno != EEXIST)
            return failure_of_call(failure, "make the directory", parent);
        *end = cut;
    }
    return true;
}

DIR *directory_open(int base, const char *path)
{
    int descriptor = openat(base, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (descriptor >= 0 && !directory)
        close(descriptor);
    return directory;
}

struct dirent *directory_next(DIR *directory)
{
    struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(directory);
    } while (entry && (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..")));
    struct stat status;
    if (entry && entry->d_type == DT_UNKNOWN &&
        fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        entry->d_type = (unsigned char)IFTODT(status.st_mode);
    return entry;
}

void directory_close(DIR **directory)
{
    if (*directory)
        closedir(*directory);
    *directory = NULL;
}

bool directory_is_out_of_reach(int number)
{
    return number == ENOENT || number == ENOTDIR || number == ELOOP || number == EACCES || number == EPERM ||
           number == ESRCH;
}
