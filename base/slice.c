#include "base/slice.h"

struct slice slice_take(struct slice *text, char separator)
{
    const char *found = text->length ? memchr(text->data, separator, text->length) : NULL;
    struct slice taken = {text->data, found ? (size_t)(found - text->data) : text->length};
    if (text->length)
        *text = slice_after(*text, taken.length + (found != NULL));
    return taken;
}

struct slice slice_from_number(char *room, size_t size, uint64_t number, unsigned base)
{
    size_t first = size;
    do {
        room[--first] = "0123456789abcdef"[number % base];
        number /= base;
    } while (number);
    return (struct slice){room + first, size - first};
}

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

struct slice slice_trim(struct slice text)
{
    while (text.length && is_blank(text.data[0]))
        text = slice_after(text, 1);
    while (text.length && is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}
