#include "base/form.h"

#include "base/text.h"

bool form_decode(struct buffer *out, struct slice text)
{
    AUTO_BUFFER struct buffer spaced = {0};
    buffer_append_slice(&spaced, text);
    for (size_t i = 0; i < spaced.length; i++) {
        if (spaced.data[i] == '+')
            spaced.data[i] = ' ';
    }
    return percent_decode(out, buffer_slice(&spaced));
}

struct slice form_find(struct slice query, const char *name)
{
    if (query.length && query.data[0] == '?')
        query = slice_after(query, 1);
    while (query.length) {
        struct slice pair = slice_take(&query, '&');
        if (slice_equal(slice_take(&pair, '='), slice_of(name)))
            return pair;
    }
    return (struct slice){0};
}
