/* Strings and their encodings. A returned `char *` belongs to the caller; encoders append to `out`. */
#pragma once

#include "base/buffer.h"

/* NULL gives NULL. */
char *text_copy(const char *text);
char *text_from_slice(struct slice slice);
PRINTF_LIKE(1) char *text_format(const char *format, ...);
/* Frees `*place` and puts a copy of `text` there. */
void text_replace(char **place, const char *text);
/* Copies a text to `*cursor`, within memory that was sized for it, and moves the cursor on. */
const char *text_place(char **cursor, const char *text);
/* Frees a list that ends with NULL, and its texts. Takes NULL. */
void strings_free(char **strings);
/* NULL equals only NULL. */
bool text_equal(const char *a, const char *b);
bool text_has_prefix(const char *text, const char *prefix);
/* Whether a comma-separated list has this item. */
bool text_list_has(const char *list, const char *item);
/* The whole text as a decimal integer. */
bool text_to_integer(const char *text, int64_t *result);
bool text_is_dns_label(struct slice text);
/* Whether it is ASCII without control characters. */
bool text_is_printable(const char *text);

bool utf8_valid(struct slice bytes);
/* Writes U+FFFD for each byte that is not part of a valid sequence, and for NUL. */
void utf8_repair(struct buffer *out, struct slice bytes);

/* Leaves only RFC 3986's unreserved characters as they are. */
void percent_encode(struct buffer *out, struct slice text);
/* Fails on a bad escape. The result may hold any byte. */
bool percent_decode(struct buffer *out, struct slice text);

void base64_encode(struct buffer *out, struct slice bytes);
/* The standard alphabet with padding; line breaks are skipped. */
bool base64_decode(struct buffer *out, struct slice text);
/* The URL alphabet without padding, as in a JWT. */
bool base64url_decode(struct buffer *out, struct slice text);

/* Two lower-case digits for each byte, and then a NUL. */
void hex_write(char *out, const unsigned char *bytes, size_t count);

struct sha256_hex {
    char text[65];
};

struct sha256_hex sha256_hex(struct slice bytes);
