/* The cause of a failure, as one line for a person. Lives on the caller's stack. */
#pragma once

#include "base/memory.h"

struct error {
    char message[512];
};

/* Returns false, so that a failing function can end with `return error_set(...)`. */
PRINTF_LIKE(2) bool error_set(struct error *error, const char *format, ...);
