/* Builds cJSON trees from text, several times as fast as cJSON does. base/json.h says what they hold. */
#pragma once

#include "base/slice.h"

#include <cjson/cJSON.h>
#include <endian.h>
#include <stdint.h>
#include <string.h>

/* From here on, cJSON prints an integer in exponent form or rounds it. So such a number keeps its digits. */
#define JSON_INEXACT_FROM 1e15
/* Stands for `\u0000` in a string. */
#define JSON_STORED_NUL "\xc0\x80"

/* With no names, the whole text. Otherwise the value that those members lead to, and nothing after it is read. */
cJSON *json_parser_run(struct slice text, const char *const *names);

/* The first quote or backslash from `at` on, or `end`. It looks at eight bytes at a time. */
static inline const char *json_string_stop(const char *at, const char *end)
{
    const uint64_t ones = UINT64_MAX / 255;
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, 8);
        word = le64toh(word);
        /* The subtraction sets the top bit of the first byte that was zero, and of none before it. */
        uint64_t quotes = word ^ ones * '"', backslashes = word ^ ones * '\\';
        uint64_t found = (((quotes - ones) & ~quotes) | ((backslashes - ones) & ~backslashes)) & ones << 7;
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
    while (at < end && *at != '"' && *at != '\\')
        at++;
    return at;
}
