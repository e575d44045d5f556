/* Sorts characters by the C library's tables. */
#include "cli/text/display.h"

#include "base/text.h"
#include "base/time.h"

#include <ctype.h>
#include <wchar.h>
#include <wctype.h>

struct character {
    size_t length; /* in bytes */
    size_t width;
    bool visible;
};

/* The C library takes these for letters or signs, but they are drawn blank. */
static bool looks_blank(wchar_t code)
{
    return wcschr(L"\u00a0\u00ad\u115f\u2007\u202f\u2800\u3164\uffa0", code) != NULL;
}

static struct character character_at(const char *text)
{
    wchar_t code;
    size_t length = mbrtowc(&code, text, strnlen(text, 4), &(mbstate_t){0});
    if (length > 4)
        return (struct character){.length = 1};
    int width = wcwidth(code);
    bool drawn = width > 0 || iswctype((wint_t)code, wctype("combining"));
    return (struct character){length, (size_t)MAX(width, 0),
                              code == L' ' || (drawn && iswgraph((wint_t)code) && !looks_blank(code))};
}

static void escape(struct buffer *out, const char *text, const char *after_backslash)
{
    buffer_append_text(out, "");
    while (*text) {
        struct character character = character_at(text);
        if (strchr(after_backslash, *text))
            buffer_append_text(out, "\\");
        for (size_t i = 0; i < character.length; i++, text++)
            buffer_printf(out, character.visible ? "%c" : "\\x%02x", (unsigned char)*text);
    }
}

void display_escape(struct buffer *out, const char *text)
{
    escape(out, text, "");
}

char *display_word(const char *text)
{
    bool plain = *text;
    bool quotable = true;
    for (const char *at = text; *at; at += character_at(at).length) {
        unsigned char byte = (unsigned char)*at;
        plain &= byte >= 0x80 || isalnum(byte) || strchr("@%+=:,./_-", byte);
        quotable &= character_at(at).visible && byte != '\'';
    }
    if (quotable)
        return text_format(plain ? "%s" : "'%s'", text);
    AUTO_BUFFER struct buffer escaped = {0};
    escape(&escaped, text, "\\'");
    return text_format("$'%s'", escaped.data);
}

size_t display_width(const char *text)
{
    size_t width = 0;
    for (; *text; text += character_at(text).length)
        width += character_at(text).width;
    return width;
}

void display_age(struct buffer *out, int64_t milliseconds)
{
    static const struct {
        duration length;
        char letter;
    } units[] = {{24 * HOUR, 'd'}, {HOUR, 'h'}, {MINUTE, 'm'}, {SECOND, 's'}};
    size_t i = 0;
    while (i < ARRAY_LENGTH(units) - 1 && milliseconds < 2 * units[i].length)
        i++;
    buffer_printf(out, "%lld%c", (long long)(MAX(milliseconds, 0) / units[i].length), units[i].letter);
}
