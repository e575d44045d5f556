/*
 * Why something is as it is: a reason and a message, as conditions and Events give them.
 *
 * The functions here return a cause that is one block with its texts. The caller frees it with free(). NULL stands for
 * "nothing is wrong".
 */
#pragma once

#include "base/memory.h"

struct cause {
    const char *reason; /* one word in CamelCase */
    const char *message;
};

/* Invalid UTF-8 in the message is repaired. Then it is cut to 511 bytes, at a whole character. */
PRINTF_LIKE(2) struct cause *cause_format(const char *reason, const char *format, ...);
struct cause *cause_new(const char *reason, const char *message);
/* These three take NULL for a cause. */
struct cause *cause_copy(const struct cause *cause);
bool cause_equal(const struct cause *a, const struct cause *b);
/* Frees `*place` and puts a copy of `cause` there. */
void cause_replace(struct cause **place, const struct cause *cause);
