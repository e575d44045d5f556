/* Durations and times that parse survive being printed and parsed again. */
#include "base/text.h"
#include "base/time.h"

#include <assert.h>

#define YEAR_10000 ((instant)253402300800 * SECOND)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = text_from_slice((struct slice){(const char *)data, size});
    int64_t value;
    int64_t again;
    if (duration_parse(text, &value))
        assert(value >= 0 && duration_parse(duration_format(value).text, &again) && again == value);
    if (time_parse(text, &value) && value >= 0 && value < YEAR_10000)
        assert(time_parse(time_format(value).text, &again) && again == value);
    return 0;
}
