#include "base/time.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static bool is_digit(char character)
{
    return isdigit((unsigned char)character);
}

static bool take_decimal(const char **cursor, long double *result)
{
    const char *at = *cursor;
    bool any = is_digit(*at) || (*at == '.' && is_digit(at[1]));
    long double value = 0;
    for (; is_digit(*at); at++)
        value = value * 10 + (*at - '0');
    if (*at == '.') {
        long double scale = 1;
        for (at++; is_digit(*at); at++)
            value += (*at - '0') * (scale /= 10);
    }
    *cursor = at;
    *result = value;
    return any;
}

/* In nanoseconds; 0 if there is none. */
static int64_t take_unit(const char **cursor)
{
    static const struct {
        const char *name;
        int64_t nanoseconds;
    } units[] = {{"ns", 1},       {"us", 1000},      {"\u00b5s", 1000},  {"\u03bcs", 1000},
                 {"ms", 1000000}, {"s", 1000000000}, {"m", 60000000000}, {"h", 3600000000000}};
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        size_t length = strlen(units[i].name);
        if (strncmp(*cursor, units[i].name, length) == 0) {
            *cursor += length;
            return units[i].nanoseconds;
        }
    }
    return 0;
}

bool duration_parse(const char *text, duration *result)
{
    text += *text == '+';
    long double nanoseconds = 0;
    if (strcmp(text, "0") != 0) {
        do {
            long double count;
            int64_t unit;
            if (!take_decimal(&text, &count) || !(unit = take_unit(&text)))
                return false;
            nanoseconds += count * (long double)unit;
        } while (*text);
    }
    if (nanoseconds > (long double)INT64_MAX)
        return false;
    *result = (duration)ceill(roundl(nanoseconds) / 1000000);
    return true;
}

struct time_text duration_format(duration length)
{
    struct time_text result;
    if (length % SECOND)
        snprintf(result.text, sizeof result.text, "%" PRId64 "ms", length);
    else if (length % MINUTE || !length)
        snprintf(result.text, sizeof result.text, "%" PRId64 "s", length / SECOND);
    else if (length % HOUR)
        snprintf(result.text, sizeof result.text, "%" PRId64 "m", length / MINUTE);
    else
        snprintf(result.text, sizeof result.text, "%" PRId64 "h", length / HOUR);
    return result;
}

/* Takes a number of exactly `digits` digits up to `limit`, and then one of the characters in `then`, if any. */
static bool take_field(const char **cursor, int digits, int limit, const char *then, int *result)
{
    int value = 0;
    for (int i = 0; i < digits; i++, ++*cursor) {
        if (!is_digit(**cursor))
            return false;
        value = value * 10 + (**cursor - '0');
    }
    if (*then && (!**cursor || !strchr(then, *(*cursor)++)))
        return false;
    *result = value;
    return value <= limit;
}

static bool take_offset(const char *text, duration *result)
{
    int hours = 0;
    int minutes = 0;
    char sign = *text++;
    if (sign == '+' || sign == '-') {
        if (!take_field(&text, 2, 23, ":", &hours) || !take_field(&text, 2, 59, "", &minutes))
            return false;
    } else if (sign != 'Z' && sign != 'z') {
        return false;
    }
    *result = (sign == '-' ? -1 : 1) * (hours * HOUR + minutes * MINUTE);
    return !*text;
}

bool time_parse(const char *text, instant *result)
{
    struct tm parts = {0};
    if (!take_field(&text, 4, 9999, "-", &parts.tm_year) || !take_field(&text, 2, 12, "-", &parts.tm_mon) ||
        !take_field(&text, 2, 31, "Tt ", &parts.tm_mday) || !take_field(&text, 2, 23, ":", &parts.tm_hour) ||
        !take_field(&text, 2, 59, ":", &parts.tm_min) || !take_field(&text, 2, 60, "", &parts.tm_sec) ||
        !parts.tm_mon || !parts.tm_mday)
        return false;
    parts.tm_year -= 1900;
    parts.tm_mon--;
    duration fraction = 0;
    if (*text == '.') {
        for (duration scale = 100; is_digit(*++text); scale /= 10)
            fraction += (*text - '0') * scale;
    }
    duration offset;
    if (!take_offset(text, &offset))
        return false;
    *result = timegm(&parts) * SECOND + fraction - offset;
    return true;
}

static struct time_text format_with(instant wall, bool fraction, const char *suffix)
{
    wall = MAX(wall, 0);
    struct time_text result;
    struct tm parts;
    time_t seconds = wall / SECOND;
    size_t length = strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    if (fraction)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, ".%03d", (int)(wall % SECOND));
    snprintf(result.text + length, sizeof result.text - length, "%s", suffix);
    return result;
}

struct time_text time_format(instant wall)
{
    return format_with(wall, true, "Z");
}

struct time_text time_format_seconds(instant wall)
{
    return format_with(wall, false, "Z");
}

struct time_text time_format_micro(instant wall)
{
    return format_with(wall, true, "000Z");
}
