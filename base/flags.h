/* Command-line flags from a table: `--name value`, `--name=value`, and a bare `--name` for a switch. */
#pragma once

#include "base/error.h"
#include "base/time.h"

#include <stdio.h>

/* Set exactly one of the places. What it holds beforehand is the default. Text is borrowed from the arguments. */
struct flag {
    const char *name, *help;
    const char **text;
    bool *on;
    int *count;       /* at least 1 */
    duration *length; /* in Go's syntax */
    int *choice;      /* an index into `choices`, which ends with NULL */
    const char *const *choices;
};

bool flags_parse(const struct flag *flags, size_t flag_count, char *const *arguments, struct error *error);
void flags_print_help(const struct flag *flags, size_t flag_count, FILE *out);
