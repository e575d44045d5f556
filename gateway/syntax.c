#include "gateway/syntax.h"

struct slice syntax_take(struct slice *text, char separator)
{
    const char *found = text->length ? memchr(text->data, separator, text->length) : NULL;
    struct slice taken = {text->data, found ? (size_t)(found - text->data) : text->length};
    if (text->length)
        *text = slice_after(*text, taken.length + (found != NULL));
    return taken;
}

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

struct slice syntax_trim(struct slice text)
{
    while (text.length && is_blank(text.data[0]))
        text = slice_after(text, 1);
    while (text.length && is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

bool syntax_is_token(struct slice text)
{
    static const bool allowed[256] = {
        ['0' ... '9'] = true, ['A' ... 'Z'] = true, ['^' ... 'z'] = true, ['#' ... '\''] = true,
        ['!'] = true,         ['*'] = true,         ['+'] = true,         ['-'] = true,
        ['.'] = true,         ['|'] = true,         ['~'] = true,
    };
    for (size_t i = 0; i < text.length; i++) {
        if (!allowed[(unsigned char)text.data[i]])
            return false;
    }
    return text.length;
}

bool syntax_is_text(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return true;
}

bool syntax_lists(struct slice list, struct slice token)
{
    while (list.length) {
        if (syntax_same(syntax_trim(syntax_take(&list, ',')), token))
            return true;
    }
    return false;
}

void syntax_append_number(struct buffer *out, uint64_t number, unsigned base)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = "0123456789abcdef"[number % base];
        number /= base;
    } while (number);
    buffer_append(out, digits + first, sizeof digits - first);
}

void syntax_append_field(struct buffer *out, struct slice name, struct slice value)
{
    size_t length = name.length + value.length + 4;
    char *at = buffer_reserve(out, length);
    at = mempcpy(at, name.data, name.length);
    at = mempcpy(at, ": ", 2);
    at = mempcpy(at, value.data, value.length);
    at[0] = '\r';
    at[1] = '\n';
    buffer_commit(out, length);
}
