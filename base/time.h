/* Time in milliseconds, and its spellings. */
#pragma once

#include "base/memory.h"

typedef int64_t duration;
/* On the monotonic clock or since 1970: each use says which. 0 stands for "unset". */
typedef int64_t instant;

#define SECOND ((duration)1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
/* Later than any instant, with room to add durations. */
#define NEVER (INT64_MAX / 4)

/* Go's syntax without a minus sign, up to Go's limit of 292 years. A part of a millisecond rounds up. */
bool duration_parse(const char *text, duration *result);

/* Returned by value, so `time_format(at).text` can be passed straight to a function. */
struct time_text {
    char text[40];
};

struct time_text duration_format(duration length);
/* RFC 3339 with any offset and any number of fractional digits. */
bool time_parse(const char *text, instant *result);
/* UTC with three fractional digits, with none (metav1.Time) and with six (metav1.MicroTime). */
struct time_text time_format(instant wall);
struct time_text time_format_seconds(instant wall);
struct time_text time_format_micro(instant wall);
