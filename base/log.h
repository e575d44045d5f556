/*
 * Structured logs on standard error: a fixed message, then pairs of name and value, all strings.
 *
 *     log_info("key bound", "key", key, "epoch", log_number(epoch).text);
 *
 * Values are escaped, so users' text cannot forge a line. A pair whose value is NULL is left out.
 */
#pragma once

#include "base/memory.h"

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

/* In the order of the enums, and ended by NULL. */
extern const char *const log_level_names[];
extern const char *const log_format_names[];

void log_configure(enum log_level level, enum log_format format);
bool log_enabled(enum log_level level);
__attribute__((sentinel)) void log_write(enum log_level level, const char *message, ...);

#define log_at(level, ...) (log_enabled(level) ? log_write(level, __VA_ARGS__, NULL) : (void)0)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_at(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)

struct number_text {
    char text[24];
};

struct number_text log_number(int64_t number);
