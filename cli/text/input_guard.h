/*
 * A shell script around a command that gets piped input.
 *
 * containerd reports a command's end only once all input that was sent has been read. So after the command, the script
 * writes a mark to standard error and discards its input. The plugin takes the mark out, and ends the input. The script
 * then exits with the command's code.
 */
#pragma once

#include "base/buffer.h"

/* Only input_guard.c writes it. */
struct input_guard {
    char script[192];
    char mark[32];
    size_t matched; /* standard error so far ends with this much of the mark */
};

void input_guard_init(struct input_guard *guard, uint64_t random);
/* A command that succeeds in a container that can run the script. */
const char *const *input_guard_probe(void);
/* The caller frees the list. It borrows from the guard and from the command, and ends with NULL as that does. */
const char **input_guard_wrap(const struct input_guard *guard, const char *const *command);
/* Appends a piece of standard error to `out`, without the mark. Returns whether the mark has ended in this piece. */
bool input_guard_filter(struct input_guard *guard, struct slice bytes, struct buffer *out);
