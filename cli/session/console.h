/* What the plugin prints. Results go to standard output, and all else to standard error. */
#pragma once

#include "base/error.h"
#include "cli/text/columns.h"
#include "cli/text/command_line.h"

/* Both print one line, made safe for a terminal. */
PRINTF_LIKE(1) void console_result(const char *format, ...);
PRINTF_LIKE(1) void console_note(const char *format, ...);
/* Prints the error, and returns the exit code for it. */
int console_fail(const struct error *error);

void console_json(const cJSON *json);
/* As JSON or as a table. In place of a table without rows, it notes `when_empty`. */
void console_rows(enum output_format format, const struct column *columns, const cJSON *rows, instant now,
                  const char *when_empty);
/* A program's own bytes, at once and unchanged. Fails with errno set. */
bool console_pass(int descriptor, struct slice bytes);
/* The exit code after console_pass has failed with this errno. A reader that has left is worth no message. */
int console_fail_output(int cause);
