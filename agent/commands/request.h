/* What the requests of process.Process ask for. Results borrow from the request. Nothing here does I/O. */
#pragma once

#include "agent/system/child.h"

#define COMMAND_MAX_TAG_SIZE 256

/* A zeroed one may be freed. */
struct start_request {
    const char **arguments; /* the program first, and NULL last */
    size_t argument_count;
    const char *directory;  /* not yet resolved; may be empty */
    const char *tag;        /* or NULL */
    const cJSON *variables; /* or NULL; not yet checked */
    bool input, has_terminal;
    struct terminal_size terminal;
};

/* `*start` must be freed also if this fails. */
bool start_request_read(const cJSON *request, struct start_request *start, struct error *error);
void start_request_free(struct start_request *start);
/* Its ProcessConfig as JSON, for the caller. A brief one has no variables, and only the beginning of its arguments. */
char *start_request_describe(const struct start_request *start, bool brief);

/* Sets the variables in a value of AGENT_FIELD_VARIABLES. Takes NULL. */
bool sandbox_variables_apply(const char *field, struct environment *environment, struct error *error);

struct command_selector {
    uint32_t pid;
    const char *tag; /* if set, in place of the pid */
};

/* Reads the member "process". */
bool command_selector_read(const cJSON *request, struct command_selector *selector, struct error *error);
/* Reads the member "pty". */
bool terminal_size_read(const cJSON *request, struct terminal_size *size, struct error *error);
/* Reads the member "signal". */
bool command_signal_read(const cJSON *request, int *signal_number, struct error *error);
/* Reads the member "input", and appends its bytes. */
bool command_input_read(const cJSON *request, bool *for_terminal, struct buffer *bytes, struct error *error);
