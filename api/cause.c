/* A reason and a message in one allocation. */
#include "api/cause.h"

#include "base/text.h"

#include <stdio.h>

#define MESSAGE_LIMIT ((size_t)511)

struct cause *cause_new(const char *reason, const char *message)
{
    struct cause *cause = memory_zeroed(sizeof *cause + strlen(reason) + strlen(message) + 2);
    char *cursor = (char *)(cause + 1);
    cause->reason = text_place(&cursor, reason);
    cause->message = text_place(&cursor, message);
    return cause;
}

struct cause *cause_format(const char *reason, const char *format, ...)
{
    char raw[2 * MESSAGE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    /* Invalid bytes, or a character that was cut in two, would not come back from the API server as they were sent. */
    AUTO_BUFFER struct buffer repaired = {0};
    utf8_repair(&repaired, slice_of(raw));
    struct slice kept = {buffer_slice(&repaired).data, MIN(repaired.length, MESSAGE_LIMIT)};
    while (!utf8_valid(kept))
        kept.length--;
    AUTO_FREE char *message = text_from_slice(kept);
    return cause_new(reason, message);
}

struct cause *cause_copy(const struct cause *cause)
{
    return cause ? cause_new(cause->reason, cause->message) : NULL;
}

bool cause_equal(const struct cause *a, const struct cause *b)
{
    return a && b ? text_equal(a->reason, b->reason) && text_equal(a->message, b->message) : a == b;
}

void cause_replace(struct cause **place, const struct cause *cause)
{
    struct cause *copy = cause_copy(cause);
    free(*place);
    *place = copy;
}
