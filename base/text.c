#include "base/text.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

char *text_copy(const char *text)
{
    return text ? text_from_slice(slice_of(text)) : NULL;
}

char *text_from_slice(struct slice slice)
{
    struct buffer copy = {0};
    buffer_append(&copy, slice.data, slice.length);
    return buffer_take(&copy);
}

char *text_format(const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return buffer_take(&text);
}

void text_replace(char **place, const char *text)
{
    char *copy = text_copy(text);
    free(*place);
    *place = copy;
}

const char *text_place(char **cursor, const char *text)
{
    char *start = *cursor;
    *cursor = stpcpy(start, text) + 1;
    return start;
}

void strings_free(char **strings)
{
    for (char **string = strings; string && *string; string++)
        free(*string);
    free(strings);
}

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool in_range(unsigned char byte, unsigned char low, unsigned char high)
{
    return byte >= low && byte <= high;
}

bool text_list_has(const char *list, const char *item)
{
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (slice_equal((struct slice){list, length}, slice_of(item)))
            return true;
    }
    return false;
}

bool text_to_integer(const char *text, int64_t *result)
{
    if (!in_range((unsigned char)text[*text == '-'], '0', '9'))
        return false;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || *end)
        return false;
    *result = value;
    return true;
}

bool text_is_dns_label(struct slice text)
{
    if (!text.length || text.length > 63 || text.data[0] == '-' || text.data[text.length - 1] == '-')
        return false;
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (!in_range(byte, 'a', 'z') && !in_range(byte, '0', '9') && byte != '-')
            return false;
    }
    return true;
}

bool text_is_printable(const char *text)
{
    while (in_range((unsigned char)*text, ' ', '~'))
        text++;
    return !*text;
}

/* The length of the valid sequence at `offset`, or 0. Overlong forms and surrogates are not valid. */
static size_t utf8_sequence_length(struct slice bytes, size_t offset)
{
    const unsigned char *at = (const unsigned char *)bytes.data + offset;
    if (*at < 0x80)
        return 1;
    size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
    if (!in_range(*at, 0xc2, 0xf4) || length > bytes.length - offset)
        return 0;
    unsigned char low = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
    unsigned char high = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf) {
        if (!in_range(at[i], low, high))
            return 0;
    }
    return length;
}

bool utf8_valid(struct slice bytes)
{
    for (size_t offset = 0, length; offset < bytes.length; offset += length) {
        if (!(length = utf8_sequence_length(bytes, offset)))
            return false;
    }
    return true;
}

void utf8_repair(struct buffer *out, struct slice bytes)
{
    for (size_t offset = 0; offset < bytes.length;) {
        size_t length = bytes.data[offset] ? utf8_sequence_length(bytes, offset) : 0;
        if (length)
            buffer_append(out, bytes.data + offset, length);
        else
            buffer_append_text(out, "\ufffd");
        offset += MAX(length, 1);
    }
}

void percent_encode(struct buffer *out, struct slice text)
{
    static const char digits[] = "0123456789ABCDEF";
    char *start = buffer_reserve(out, text.length * 3);
    char *at = start;
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (in_range(byte | 0x20, 'a', 'z') || in_range(byte, '0', '9') || (byte && strchr("-._~", byte))) {
            *at++ = (char)byte;
        } else {
            *at++ = '%';
            *at++ = digits[byte >> 4];
            *at++ = digits[byte & 15];
        }
    }
    buffer_commit(out, (size_t)(at - start));
}

bool percent_decode(struct buffer *out, struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.data[i];
        if (byte == '%') {
            if (text.length - i < 3)
                return false;
            int high = OPENSSL_hexchar2int((unsigned char)text.data[++i]);
            int low = OPENSSL_hexchar2int((unsigned char)text.data[++i]);
            if (high < 0 || low < 0)
                return false;
            byte = (char)(high * 16 + low);
        }
        buffer_append(out, &byte, 1);
    }
    return true;
}

void base64_encode(struct buffer *out, struct slice bytes)
{
    unsigned char *place = (unsigned char *)buffer_reserve(out, (bytes.length + 2) / 3 * 4);
    buffer_commit(out, (size_t)EVP_EncodeBlock(place, (const unsigned char *)bytes.data, (int)bytes.length));
}

/* OpenSSL's decoder knows one alphabet and forgives too much for a token. */
static bool decode_sextets(struct buffer *out, struct slice text, const char *last_two)
{
    unsigned bits = 0;
    int count = 0;
    buffer_reserve(out, text.length / 4 * 3 + 2);
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        int value = in_range(byte, 'A', 'Z')      ? byte - 'A'
                    : in_range(byte, 'a', 'z')    ? byte - 'a' + 26
                    : in_range(byte, '0', '9')    ? byte - '0' + 52
                    : text.data[i] == last_two[0] ? 62
                    : text.data[i] == last_two[1] ? 63
                                                  : -1;
        if (value < 0)
            return false;
        bits = (bits << 6 | (unsigned)value) & 0xffff;
        if ((count += 6) >= 8) {
            char decoded = (char)(bits >> (count -= 8));
            buffer_append(out, &decoded, 1);
        }
    }
    return count < 6;
}

bool base64_decode(struct buffer *out, struct slice text)
{
    AUTO_BUFFER struct buffer joined = {0};
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] != '\n' && text.data[i] != '\r')
            buffer_append(&joined, &text.data[i], 1);
    }
    struct slice digits = buffer_slice(&joined);
    for (int i = 0; i < 2 && digits.length && digits.data[digits.length - 1] == '='; i++)
        digits.length--;
    return joined.length % 4 == 0 && decode_sextets(out, digits, "+/");
}

bool base64url_decode(struct buffer *out, struct slice text)
{
    return decode_sextets(out, text, "-_");
}

void hex_write(char *out, const unsigned char *bytes, size_t count)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < count; i++) {
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 15];
    }
    *out = '\0';
}

struct sha256_hex sha256_hex(struct slice bytes)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)bytes.data, bytes.length, digest);
    struct sha256_hex hex;
    hex_write(hex.text, digest, sizeof digest);
    return hex;
}
