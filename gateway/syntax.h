/* The small pieces of HTTP's grammar, on slices. */
#pragma once

#include "base/buffer.h"

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})

static inline struct slice slice_after(struct slice text, size_t count)
{
    return (struct slice){text.data + count, text.length - count};
}

static inline char syntax_lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter);
}

/* Both ignore ASCII case. */
static inline bool syntax_begins(struct slice text, struct slice prefix)
{
    if (text.length < prefix.length)
        return false;
    for (size_t i = 0; i < prefix.length; i++) {
        if (syntax_lower(text.data[i]) != syntax_lower(prefix.data[i]))
            return false;
    }
    return true;
}

static inline bool syntax_same(struct slice a, struct slice b)
{
    return a.length == b.length && syntax_begins(a, b);
}

/* Takes what comes before the first `separator` off `*text`, and the separator too; all of it if there is none. */
struct slice syntax_take(struct slice *text, char separator);
/* Without spaces and tabs at either end. */
struct slice syntax_trim(struct slice text);
bool syntax_is_token(struct slice text);
/* Whether it is free of control characters other than tab. */
bool syntax_is_text(struct slice text);
/* Whether a comma-separated list holds `token`, in any case. */
bool syntax_lists(struct slice list, struct slice token);
void syntax_append_number(struct buffer *out, uint64_t number, unsigned base);

static inline void syntax_append(struct buffer *out, struct slice text)
{
    buffer_append(out, text.data, text.length);
}

void syntax_append_field(struct buffer *out, struct slice name, struct slice value);
