#include "agent/files/name.h"

#include "base/text.h"

/* U+10FE80 to U+10FEFF are F4 8F BA 80 to F4 8F BB BF. */
#define ESCAPE_START "\xf4\x8f"
#define ESCAPE_LENGTH 4

static bool begins_with_escape(struct slice text)
{
    const unsigned char *at = (const unsigned char *)text.data;
    return text.length >= ESCAPE_LENGTH && memcmp(at, ESCAPE_START, 2) == 0 && (at[2] & 0xfe) == 0xba &&
           (at[3] & 0xc0) == 0x80;
}

/* 0 if the first byte must be escaped. */
static size_t plain_length(struct slice name)
{
    unsigned char first = (unsigned char)name.data[0];
    if (first < 0x80)
        return 1;
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    bool valid = length <= name.length && utf8_valid((struct slice){name.data, length});
    return valid && !begins_with_escape(name) ? length : 0;
}

void name_to_text(struct buffer *out, struct slice name)
{
    while (name.length) {
        size_t plain = 0;
        for (size_t step; plain < name.length && (step = plain_length(slice_after(name, plain)));)
            plain += step;
        buffer_append(out, name.data, plain);
        if (plain == name.length)
            return;
        unsigned char byte = (unsigned char)name.data[plain];
        buffer_printf(out, ESCAPE_START "%c%c", 0xb8 | byte >> 6, 0x80 | (byte & 0x3f));
        name = slice_after(name, plain + 1);
    }
}

void name_from_text(struct buffer *out, struct slice text)
{
    while (text.length) {
        bool escaped = begins_with_escape(text);
        unsigned char byte = (unsigned char)(escaped ? (text.data[2] & 3) << 6 | (text.data[3] & 0x3f) : text.data[0]);
        buffer_append(out, &byte, 1);
        text = slice_after(text, escaped ? ESCAPE_LENGTH : 1);
    }
}

void name_to_json(struct buffer *out, struct slice name)
{
    AUTO_BUFFER struct buffer text = {0};
    name_to_text(&text, name);
    buffer_append_slice(out, SLICE("\""));
    size_t done = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        buffer_append(out, text.data + done, i - done);
        buffer_printf(out, "\\u%04x", byte);
        done = i + 1;
    }
    buffer_append_slice(out, slice_after(buffer_slice(&text), done));
    buffer_append_slice(out, SLICE("\""));
}

const char *name_of_path(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *name_join(const char *directory, const char *name)
{
    bool separate = *directory && *name && *name_of_path(directory);
    return text_format("%s%s%s", directory, separate ? "/" : "", name);
}

static int rank(char byte)
{
    return !byte ? 0 : byte == '/' ? 1 : (unsigned char)byte + 1;
}

int name_compare_paths(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return rank(*a) - rank(*b);
}
