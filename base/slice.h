/* Borrowed bytes with a length. */
#pragma once

#include "base/memory.h"

#include <string.h>

struct slice {
    const char *data;
    size_t length;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})

/* NULL gives an empty slice. */
static inline struct slice slice_of(const char *text)
{
    return text ? (struct slice){text, strlen(text)} : (struct slice){"", 0};
}

static inline struct slice slice_after(struct slice text, size_t count)
{
    return (struct slice){text.data + count, text.length - count};
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.length == b.length && (!a.length || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool slice_begins(struct slice text, struct slice prefix)
{
    return text.length >= prefix.length && slice_equal((struct slice){text.data, prefix.length}, prefix);
}

static inline char ascii_lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter);
}

static inline bool slice_begins_nocase(struct slice text, struct slice prefix)
{
    if (text.length < prefix.length)
        return false;
    for (size_t i = 0; i < prefix.length; i++) {
        if (ascii_lower(text.data[i]) != ascii_lower(prefix.data[i]))
            return false;
    }
    return true;
}

static inline bool slice_equal_nocase(struct slice a, struct slice b)
{
    return a.length == b.length && slice_begins_nocase(a, b);
}

/* Takes what comes before the first `separator` off `*text`, and the separator too; all of it if there is none. */
struct slice slice_take(struct slice *text, char separator);
/* Writes the digits at the end of `room`, which must be large enough. `base` is at most 16. */
struct slice slice_from_number(char *room, size_t size, uint64_t number, unsigned base);
/* Without spaces and tabs at either end. */
struct slice slice_trim(struct slice text);
