/* Which commands there are, what each takes, and their help. */
#pragma once

#include "cli/commands/commands.h"

struct usage;

/* The command that the first words name. NULL with the cause. */
const struct usage *usage_find(const char *const *words, struct error *error);
/* Checks the line against the command, and fills in its pool, its key and its default timeout. */
bool usage_apply(const struct usage *usage, struct command_line *line, struct error *error);
command_function *usage_function(const struct usage *usage);
bool usage_needs_key(const struct usage *usage);
const char *usage_name(const struct usage *usage);
/* NULL gives the list of all commands. */
void usage_print(const struct usage *usage, FILE *out);
