/* Why a file call has failed: an errno, which picks the status of the answer, and a line for a person. */
#pragma once

#include "base/error.h"

#include <errno.h>
#include <sys/stat.h>

/* Stands for any of the agent's own limits on memory and on the number of things. */
#define FAILURE_LIMIT ENOBUFS

struct failure {
    int number; /* 0 while there is none */
    struct error error;
};

/* All return false. */
PRINTF_LIKE(3) bool failure_set(struct failure *failure, int number, const char *format, ...);
/* From errno: "cannot VERB PATH: CAUSE". A long path is cut short, so that the cause stays. */
bool failure_of_call(struct failure *failure, const char *verb, const char *path);
/* The same after a stat, where a path that leads through a file is simply not there. */
bool failure_of_lookup(struct failure *failure, const char *verb, const char *path);
bool failure_not_regular(struct failure *failure, const char *verb, const char *path, mode_t mode);
