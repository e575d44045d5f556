#include "agent/files/staged_file.h"

#include "agent/files/directory.h"
#include "agent/files/name.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEW_PREFIX ".berth-new-"
#define REPLACEMENT_PREFIX ".berth-replacement-"
#define OWN_DESCRIPTORS "/proc/self/fd"
/* As in the kernel. */
#define MAX_LINKS 40

struct staged_file {
    char *path;      /* past any symbolic links */
    char *temporary; /* the path that it has now, or NULL */
    uint64_t random, size;
    int descriptor;
    bool in_memory;
};

enum staged_name staged_name_of(const char *name)
{
    return text_has_prefix(name, NEW_PREFIX)           ? STAGED_NAME_NEW
           : text_has_prefix(name, REPLACEMENT_PREFIX) ? STAGED_NAME_REPLACEMENT
                                                       : STAGED_NAME_NONE;
}

static char *temporary_path(const struct staged_file *file, const char *directory, const char *prefix, int number)
{
    return text_format("%s/%s%016" PRIx64 "-%d", directory, prefix, file->random, number);
}

/* Unlike realpath, it also follows a link to a file that does not exist yet. */
static char *follow_links(const char *start)
{
    char *path = text_copy(start);
    char target[PATH_MAX];
    ssize_t length;
    for (int links = 0; links < MAX_LINKS && (length = readlink(path, target, sizeof target - 1)) > 0; links++) {
        target[length] = '\0';
        AUTO_FREE char *directory = directory_of(path);
        free(path);
        path = name_join(target[0] == '/' ? "" : directory, target);
    }
    return path;
}

/* `old->st_mode` is 0 if there is no such file. */
static bool check_old_file(const char *path, struct stat *old, struct failure *failure)
{
    if (stat(path, old) != 0) {
        *old = (struct stat){0};
        return errno == ENOENT || failure_of_call(failure, "write", path);
    }
    if (!S_ISREG(old->st_mode))
        return failure_not_regular(failure, "write", path, old->st_mode);
    /* Opening it would tell watchers of a write, and fail for a program that is running. */
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 || failure_of_call(failure, "write", path);
}

/* In the nearest directory that exists. The missing ones will be on the same file system. */
static int open_temporary(struct staged_file *file, mode_t mode)
{
    AUTO_FREE char *directory = directory_of(file->path);
    for (struct stat status; stat(directory, &status) != 0 && errno == ENOENT && directory[1];) {
        char *parent = directory_of(directory);
        free(directory);
        directory = parent;
    }
    int descriptor = access(OWN_DESCRIPTORS, F_OK) == 0 ? open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, mode) : -1;
    if (descriptor >= 0)
        return descriptor;
    AUTO_FREE char *path = temporary_path(file, directory, NEW_PREFIX, 0);
    descriptor = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    if (descriptor >= 0)
        file->temporary = text_copy(path);
    return descriptor;
}

/* Whether an errno says that the old file must stay where it is. */
static bool forbids_replacing(int number)
{
    return number == EACCES || number == EPERM || number == EROFS || number == EBUSY || number == ENOENT;
}

static bool begin(struct staged_file *file, const char *given_path, struct failure *failure)
{
    struct stat old;
    /* By the path as it was given, so that the kernel decides which links may be followed. */
    if (!check_old_file(given_path, &old, failure))
        return false;
    file->descriptor = open_temporary(file, old.st_mode ? 0600 : 0666);
    file->in_memory = file->descriptor < 0 && old.st_mode && forbids_replacing(errno);
    if (file->in_memory)
        file->descriptor = memfd_create("upload", MFD_CLOEXEC);
    return file->descriptor >= 0 || failure_of_call(failure, "write", file->path);
}

struct staged_file *staged_file_open(const char *path, uint64_t random, struct failure *failure)
{
    struct staged_file *file = memory_new(struct staged_file);
    *file = (struct staged_file){follow_links(path), .random = random, .descriptor = -1};
    if (begin(file, path, failure))
        return file;
    staged_file_close(file);
    return NULL;
}

static bool check_copy_size(const struct staged_file *file, struct failure *failure)
{
    return file->size <= STAGED_MAX_COPY_SIZE ||
           failure_set(failure, EFBIG, "a file that cannot be replaced, only overwritten, takes at most 32 MiB: %s",
                       file->path);
}

static bool write_all(int descriptor, struct slice data)
{
    for (ssize_t count; data.length; data = slice_after(data, (size_t)count)) {
        if ((count = write(descriptor, data.data, data.length)) <= 0)
            return false;
    }
    return true;
}

bool staged_file_write(struct staged_file *file, struct slice data, struct failure *failure)
{
    file->size += data.length;
    if (file->in_memory && !check_copy_size(file, failure))
        return false;
    return write_all(file->descriptor, data) || failure_of_call(failure, "write", file->path);
}

static bool copy_content(const struct staged_file *file, int target)
{
    /* The room is taken first, so that a full disk leaves the old content whole. */
    if (file->size && fallocate(target, FALLOC_FL_KEEP_SIZE, 0, (off_t)file->size) != 0 &&
        (errno == ENOSPC || errno == EDQUOT))
        return false;
    char piece[64 * 1024];
    ssize_t count;
    for (off_t offset = 0; (count = pread(file->descriptor, piece, sizeof piece, offset)) > 0; offset += count) {
        if (!write_all(target, (struct slice){piece, (size_t)count}))
            return false;
    }
    return count == 0 && ftruncate(target, (off_t)file->size) == 0;
}

static bool overwrite(const struct staged_file *file, struct failure *failure)
{
    if (!check_copy_size(file, failure))
        return false;
    int target = open(file->path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool copied = (target >= 0 && copy_content(file, target)) || failure_of_call(failure, "write", file->path);
    if (target >= 0)
        close(target);
    return copied;
}

/* Gives it a temporary name beside its real one. */
static bool bring_near(struct staged_file *file, bool replaces)
{
    AUTO_FREE char *directory = directory_of(file->path);
    AUTO_FREE char *near = temporary_path(file, directory, replaces ? REPLACEMENT_PREFIX : NEW_PREFIX, 1);
    AUTO_FREE char *self = text_format(OWN_DESCRIPTORS "/%d", file->descriptor);
    if (file->temporary ? rename(file->temporary, near) : linkat(AT_FDCWD, self, AT_FDCWD, near, AT_SYMLINK_FOLLOW))
        return false;
    text_replace(&file->temporary, near);
    return true;
}

static bool inherit(const struct staged_file *file, const struct stat *old)
{
    struct stat own;
    if (fstat(file->descriptor, &own) != 0)
        return false;
    if ((own.st_uid != old->st_uid || own.st_gid != old->st_gid) &&
        fchown(file->descriptor, old->st_uid, old->st_gid) != 0)
        return false;
    /* As with any write, the set-ID bits stay only for root. */
    mode_t mode = old->st_mode & (own.st_uid == 0 ? ALLPERMS : ACCESSPERMS);
    return mode == (own.st_mode & ALLPERMS) || fchmod(file->descriptor, mode) == 0;
}

/* A network file system reports a full disk only when a descriptor is closed. */
static bool flush(const struct staged_file *file)
{
    int copy = fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) == 0;
}

bool staged_file_commit(struct staged_file *file, struct failure *failure)
{
    struct stat old;
    if (!check_old_file(file->path, &old, failure))
        return false;
    if (file->in_memory)
        return overwrite(file, failure);
    if (!flush(file))
        return failure_of_call(failure, "write", file->path);
    if (!old.st_mode && !directory_make_parents(file->path, failure))
        return false;
    if (bring_near(file, old.st_mode) && (!old.st_mode || inherit(file, &old)) &&
        rename(file->temporary, file->path) == 0) {
        text_replace(&file->temporary, NULL);
        return true;
    }
    return old.st_mode && forbids_replacing(errno) ? overwrite(file, failure)
                                                   : failure_of_call(failure, "write", file->path);
}

void staged_file_close(struct staged_file *file)
{
    if (!file)
        return;
    if (file->temporary)
        unlink(file->temporary);
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->temporary);
    free(file->path);
    free(file);
}
