/* The plugin's command line. Flags may stand anywhere before `--`, and are spelt as kubectl spells them. */
#pragma once

#include "base/error.h"
#include "base/time.h"

#include <stdio.h>

#define COMMAND_LINE_WORDS 8

enum output_format { OUTPUT_TABLE, OUTPUT_JSON };

/* Texts are borrowed from the arguments, and NULL if they were not given. */
struct command_line {
    const char *words[COMMAND_LINE_WORDS + 1]; /* those that are no flags; ends with NULL */
    const char *const *rest;                   /* what follows `--`; ends with NULL */
    uint32_t given;                            /* which flags were there */

    const char *namespace, *context, *kubeconfig;
    const char *pool, *key; /* left to whoever knows the command, unless --key is given */
    const char *container, *tail, *handler, *private_key, *subject;
    int64_t tail_lines; /* what `tail` says; -1 for all */
    duration timeout, lifetime;
    int output, to_revision;
    bool help, follow, previous, input, terminal, force, offline;
};

/* `arguments` ends with NULL. */
bool command_line_parse(struct command_line *line, char *const *arguments, struct error *error);
/* The name of a flag that was given and is not in this comma-separated list; or NULL. */
const char *command_line_other_flag(const struct command_line *line, const char *names);
bool command_line_has_flag(const struct command_line *line, const char *name);
/* Describes the flags in a comma-separated list. */
void command_line_print_flags(const char *names, FILE *out);
