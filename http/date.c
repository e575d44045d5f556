#include "http/date.h"

#include <time.h>

struct slice http_date_at(struct http_date *date, instant now)
{
    time_t second = now / SECOND;
    struct tm parts;
    if (second != date->second && gmtime_r(&second, &parts))
        strftime(date->text, sizeof date->text, "%a, %d %b %Y %H:%M:%S GMT", &parts);
    date->second = second;
    return slice_of(date->text);
}
