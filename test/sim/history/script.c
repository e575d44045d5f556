#include "test/sim/history/script.h"

#include <stdio.h>

struct script_text script_format(struct script script)
{
    struct script_text result;
    snprintf(result.text, sizeof result.text, "%d-%d-%d", script.id, script.takes, script.failures);
    return result;
}

static int take_number(const char **text)
{
    char *end;
    long number = strtol(*text, &end, 10);
    *text = end + (*end == '-');
    return (int)number;
}

struct script script_parse(const char *text)
{
    struct script script;
    script.id = take_number(&text);
    script.takes = take_number(&text);
    script.failures = take_number(&text);
    return script;
}

struct script_text script_result(int id, int64_t attempt)
{
    struct script_text result;
    snprintf(result.text, sizeof result.text, "done %d.%d", id, (int)attempt);
    return result;
}
