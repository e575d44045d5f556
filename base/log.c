#include "base/log.h"

#include "base/process.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define VALUE_LIMIT 4096
#define THROTTLE_INTERVAL (10 * SECOND)

const char *const log_level_names[] = {"debug", "info", "warn", "error", NULL};
const char *const log_format_names[] = {"text", "json", NULL};

bool log_enabled(const struct process *process, enum log_level level)
{
    return level >= process->log_level;
}

struct number_text log_number(int64_t number)
{
    struct number_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64, number);
    return result;
}

static bool is_plain(const char *value)
{
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        if (*at <= ' ' || *at >= 0x7f || *at == '"' || *at == '=' || *at == '\\')
            return false;
    }
    return *value;
}

static void append_quoted(struct buffer *line, const char *value)
{
    AUTO_BUFFER struct buffer valid = {0};
    utf8_repair(&valid, (struct slice){value, strnlen(value, VALUE_LIMIT)});
    buffer_append_text(line, "\"");
    for (size_t i = 0; i < valid.length; i++) {
        unsigned char byte = (unsigned char)valid.data[i];
        if (byte < ' ' || byte == 0x7f)
            buffer_printf(line, "\\u%04x", byte);
        else if (byte == '"' || byte == '\\')
            buffer_printf(line, "\\%c", byte);
        else
            buffer_append(line, &byte, 1);
    }
    buffer_append_text(line, "\"");
}

static void append_field(struct buffer *line, bool json, const char *name, const char *value)
{
    if (json)
        buffer_printf(line, "%c\"%s\":", line->length ? ',' : '{', name);
    else
        buffer_printf(line, "%s%s=", line->length ? " " : "", name);
    if (!json && is_plain(value))
        buffer_append(line, value, strnlen(value, VALUE_LIMIT));
    else
        append_quoted(line, value);
}

void log_write(const struct process *process, enum log_level level, const char *message, ...)
{
    bool json = process->log_format == LOG_FORMAT_JSON;
    AUTO_BUFFER struct buffer line = {0};
    buffer_reserve(&line, 255);
    append_field(&line, json, "time", time_format(clock_wall(process)).text);
    append_field(&line, json, "level", log_level_names[level]);
    append_field(&line, json, "msg", message);
    va_list pairs;
    va_start(pairs, message);
    for (const char *name; (name = va_arg(pairs, const char *));) {
        const char *value = va_arg(pairs, const char *);
        if (value)
            append_field(&line, json, name, value);
    }
    va_end(pairs);
    buffer_append_text(&line, json ? "}\n" : "\n");
    process->platform->write_log(process->platform, buffer_slice(&line));
}

void log_warn_throttled(const struct process *process, struct log_throttle *throttle, const char *message,
                        const char *error)
{
    instant now = clock_cached(process);
    if (throttle->logged_at && now - throttle->logged_at < THROTTLE_INTERVAL)
        return;
    throttle->logged_at = now;
    log_warn(process, message, "error", error);
}
