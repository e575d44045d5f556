/* The command lines that run wrapper.sh in a container, and what it answers. */
#pragma once

#include "base/buffer.h"
#include "base/time.h"

/* A growing argument list that always ends with NULL. A zeroed one is empty. */
struct command {
    char **words;
    size_t count;
};

#define AUTO_COMMAND CLEANUP(command_free)

void command_add(struct command *command, const char *word);
void command_free(struct command *command);

enum wrapper_mode { WRAPPER_START, WRAPPER_ATTACH, WRAPPER_STOP, WRAPPER_SWEEP };

struct wrapper_run {
    const char *pod_uid, *id;
    bool keep;       /* the record, once it is reported */
    const char *old; /* IDs of records to remove, separated by spaces */
    duration stop_grace;
};

/* WRAPPER_START needs more words after these. */
struct command wrapper_command(enum wrapper_mode mode, const struct wrapper_run *run);

enum wrapper_verdict {
    WRAPPER_SILENT,
    WRAPPER_EXITED,
    WRAPPER_EXPIRED,
    WRAPPER_STOPPED,
    WRAPPER_REFUSED,
    WRAPPER_LOST
};

struct wrapper_report {
    enum wrapper_verdict verdict;
    int exit_code;
    const char *cause; /* borrowed from the line */
};

/* From the first line of output that is not empty, without its newline. */
struct wrapper_report wrapper_parse(const char *line);
