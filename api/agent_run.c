/* Writes and reads the orders that an agent is given, and the reports that it answers with. */
#include "api/agent_run.h"

#include "base/text.h"

#include <inttypes.h>

/* Far more than anyone waits, and small enough to add to any clock. */
#define LONGEST_DURATION ((int64_t)1 << 52)

static const char *const verdicts[] = {
    [AGENT_RUN_EXITED] = "exit",     [AGENT_RUN_EXPIRED] = "expired",     [AGENT_RUN_STOPPED] = "stopped",
    [AGENT_RUN_UNKNOWN] = "unknown", [AGENT_RUN_FORGOTTEN] = "forgotten",
};

enum number { TIMEOUT, GRACE, STDOUT_LIMIT, STDERR_LIMIT, KEEP, NUMBER_COUNT };

static const struct {
    const char *name;
    int64_t most;
} numbers[NUMBER_COUNT] = {
    [TIMEOUT] = {"timeout", LONGEST_DURATION},
    [GRACE] = {"grace", LONGEST_DURATION},
    [STDOUT_LIMIT] = {"stdout", AGENT_MAX_OUTPUT_SIZE},
    [STDERR_LIMIT] = {"stderr", AGENT_MAX_OUTPUT_SIZE},
    [KEEP] = {"keep", 1},
};

bool agent_run_id_valid(struct slice id)
{
    for (size_t i = 0; i < id.length; i++) {
        char letter = ascii_lower(id.data[i]);
        if (letter != '-' && (letter < '0' || letter > '9') && (letter < 'a' || letter > 'z'))
            return false;
    }
    return id.length && id.length <= AGENT_MAX_RUN_ID;
}

/* Digits only, and at most `most`. */
static bool read_number(struct slice text, int64_t most, int64_t *number)
{
    int64_t value = 0;
    for (size_t i = 0; i < text.length && value <= most; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
        value = 10 * value + (text.data[i] - '0');
    }
    if (!text.length || value > most)
        return false;
    *number = value;
    return true;
}

static void write_words(struct buffer *out, const char *name, char *const *words)
{
    for (; words && *words; words++)
        buffer_printf(out, "%s=%s%c", name, *words, 0);
}

void agent_order_encode(struct buffer *out, const struct agent_order *order)
{
    const int64_t values[NUMBER_COUNT] = {
        [TIMEOUT] = MIN(order->timeout, LONGEST_DURATION),
        [GRACE] = order->stop_grace,
        [STDOUT_LIMIT] = (int64_t)order->limits[AGENT_STDOUT],
        [STDERR_LIMIT] = (int64_t)order->limits[AGENT_STDERR],
        [KEEP] = order->keep,
    };
    for (size_t i = 0; i < NUMBER_COUNT; i++)
        buffer_printf(out, "%s=%" PRId64 "%c", numbers[i].name, values[i], 0);
    write_words(out, "variable", order->variables);
    write_words(out, "argument", order->command);
    buffer_append(out, "", 1);
}

size_t agent_order_length(struct slice bytes)
{
    const char *end = memmem(bytes.data, bytes.length, "\0\0", 2);
    return end ? (size_t)(end - bytes.data) + 2 : 0;
}

static bool read_setting(struct slice name, struct slice value, int64_t values[NUMBER_COUNT], struct error *error)
{
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        if (slice_equal(name, slice_of(numbers[i].name)))
            return read_number(value, numbers[i].most, &values[i]) ||
                   error_set(error, "the order's %s is not a number up to %" PRId64, numbers[i].name, numbers[i].most);
    }
    return error_set(error, "the order has a word that this agent does not know");
}

/* The lists must have room for every word. */
static bool read_words(struct agent_order *order, struct slice words, struct error *error)
{
    int64_t values[NUMBER_COUNT] = {0};
    char **argument = order->command;
    char **variable = order->variables;
    while (words.length) {
        struct slice value = slice_take(&words, 0);
        if (!memchr(value.data, '=', value.length))
            return error_set(error, "the order has a word without a value");
        struct slice name = slice_take(&value, '=');
        char *text = (char *)(uintptr_t)value.data; /* NOLINT(performance-no-int-to-ptr): execve's lists lack const */
        if (slice_equal(name, SLICE("argument")))
            *argument++ = text;
        else if (slice_equal(name, SLICE("variable")) && (*text == '=' || !strchr(text, '=')))
            return error_set(error, "the order has a variable that is not NAME=VALUE");
        else if (slice_equal(name, SLICE("variable")))
            *variable++ = text;
        else if (!read_setting(name, value, values, error))
            return false;
    }
    order->timeout = values[TIMEOUT];
    order->stop_grace = values[GRACE];
    order->limits[AGENT_STDOUT] = (size_t)values[STDOUT_LIMIT];
    order->limits[AGENT_STDERR] = (size_t)values[STDERR_LIMIT];
    order->keep = values[KEEP];
    return (order->command[0] && order->timeout) || error_set(error, "the order lacks a command or a timeout");
}

bool agent_order_decode(struct agent_order *order, struct slice bytes, struct error *error)
{
    if (!bytes.length || agent_order_length(bytes) != bytes.length)
        return error_set(error, "the order does not end with an empty word");
    size_t room = 0;
    for (size_t i = 0; i < bytes.length; i++)
        room += !bytes.data[i];
    struct agent_order read = {memory_new_array(char *, room), memory_new_array(char *, room)};
    if (!read_words(&read, (struct slice){bytes.data, bytes.length - 1}, error)) {
        agent_order_destroy(&read);
        return false;
    }
    *order = read;
    return true;
}

void agent_order_destroy(struct agent_order *order)
{
    free(order->command);
    free(order->variables);
}

void agent_report_encode(struct buffer *out, const struct agent_report *report)
{
    buffer_printf(out, "%s %d %zu %zu\n", verdicts[report->verdict], report->exit_code, report->lengths[AGENT_STDOUT],
                  report->lengths[AGENT_STDERR]);
}

bool agent_report_decode(struct agent_report *report, struct slice line)
{
    struct slice word = slice_take(&line, ' ');
    size_t verdict = 0;
    while (verdict < ARRAY_LENGTH(verdicts) && !slice_equal(word, slice_of(verdicts[verdict])))
        verdict++;
    int64_t code;
    int64_t output;
    int64_t errors;
    if (verdict == ARRAY_LENGTH(verdicts) || !read_number(slice_take(&line, ' '), 255, &code) ||
        !read_number(slice_take(&line, ' '), AGENT_MAX_OUTPUT_SIZE, &output) ||
        !read_number(line, AGENT_MAX_OUTPUT_SIZE, &errors))
        return false;
    *report = (struct agent_report){(enum agent_verdict)verdict, (int)code, {(size_t)output, (size_t)errors}};
    return true;
}
