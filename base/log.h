/*
 * Structured logs: a fixed message, then pairs of name and value, all strings.
 *
 *     log_info(process, "key bound", "key", key, "epoch", log_number(epoch).text);
 *
 * Values are escaped, so users' text cannot forge a line. A pair whose value is NULL is left out.
 */
#pragma once

#include "base/time.h"

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

/* In the order of the enums, and ended by NULL. */
extern const char *const log_level_names[];
extern const char *const log_format_names[];

struct process;

bool log_enabled(const struct process *process, enum log_level level);
/* Writes the line whatever the process's level is. */
__attribute__((sentinel)) void log_write(const struct process *process, enum log_level level, const char *message, ...);

#define log_at(process, level, ...) \
    (log_enabled(process, level) ? log_write(process, level, __VA_ARGS__, NULL) : (void)0)
#define log_debug(process, ...) log_at(process, LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(process, ...) log_at(process, LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(process, ...) log_at(process, LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(process, ...) log_at(process, LOG_LEVEL_ERROR, __VA_ARGS__)

/* Zeroed at first. */
struct log_throttle {
    instant logged_at;
};

/* Logs at most one line in ten seconds for each throttle, for causes that fail many things alike. */
void log_warn_throttled(const struct process *process, struct log_throttle *throttle, const char *message,
                        const char *error);

struct number_text {
    char text[24];
};

struct number_text log_number(int64_t number);
