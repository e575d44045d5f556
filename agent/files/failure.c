#include "agent/files/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MAX_SHOWN_PATH 400

bool failure_set(struct failure *failure, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->error.message, sizeof failure->error.message, format, arguments);
    va_end(arguments);
    failure->number = number;
    return false;
}

bool failure_of_call(struct failure *failure, const char *verb, const char *path)
{
    int number = errno;
    return failure_set(failure, number, "cannot %s %.*s%s: %s", verb, MAX_SHOWN_PATH, path,
                       strlen(path) > MAX_SHOWN_PATH ? "..." : "", strerror(number));
}

bool failure_of_lookup(struct failure *failure, const char *verb, const char *path)
{
    errno = errno == ENOTDIR ? ENOENT : errno;
    return failure_of_call(failure, verb, path);
}

bool failure_not_regular(struct failure *failure, const char *verb, const char *path, mode_t mode)
{
    return failure_set(failure, EINVAL, "cannot %s %s: %s", verb,
                       S_ISDIR(mode) ? "a directory" : "a device, pipe or socket", path);
}
