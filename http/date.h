/* The Date of a server's answers, which is formatted once a second. */
#pragma once

#include "base/slice.h"
#include "base/time.h"

/* It starts zeroed. */
struct http_date {
    int64_t second;
    char text[32];
};

/* `now` is by the wall clock. The result points into `date`. */
struct slice http_date_at(struct http_date *date, instant now);
