/* The end of a stream of any length, in bounded memory. Set `limit` and zero the rest. */
#pragma once

#include "base/buffer.h"

struct output {
    size_t limit;
    size_t total; /* all that was ever appended */
    struct buffer kept;
};

void output_append(struct output *output, struct slice bytes);
/* The last `limit` bytes. */
struct slice output_bytes(const struct output *output);
/* Empties it and keeps the limit. */
void output_clear(struct output *output);

static inline bool output_truncated(const struct output *output)
{
    return output->total > output->limit;
}

/* At most the last `limit` bytes as valid UTF-8, for the caller to free. Says whether the start is missing. */
char *output_text(const struct output *output, size_t limit, bool *truncated);
