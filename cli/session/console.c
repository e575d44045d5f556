/* Escapes and prints. */
#include "cli/session/console.h"

#include "cli/text/display.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

__attribute__((format(printf, 2, 0))) static void print_line(FILE *out, const char *format, va_list arguments)
{
    AUTO_BUFFER struct buffer raw = {0};
    AUTO_BUFFER struct buffer safe = {0};
    buffer_vprintf(&raw, format, arguments);
    display_escape(&safe, buffer_slice(&raw).data);
    fflush(stdout);
    fprintf(out, "%s\n", buffer_slice(&safe).data);
}

void console_result(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, format, arguments);
    va_end(arguments);
}

void console_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, format, arguments);
    va_end(arguments);
}

int console_fail(const struct error *error)
{
    console_note("error: %s", error->message);
    return EXIT_FAILURE;
}

void console_json(const cJSON *json)
{
    AUTO_FREE char *text = json_print(json);
    puts(text);
}

void console_rows(enum output_format format, const struct column *columns, const cJSON *rows, instant now,
                  const char *when_empty)
{
    if (format == OUTPUT_JSON) {
        console_json(rows);
    } else if (!json_first(rows)) {
        console_note("%s", when_empty);
    } else {
        AUTO_BUFFER struct buffer table = {0};
        columns_format(&table, columns, rows, now);
        fputs(table.data, stdout);
    }
}

bool console_pass(int descriptor, struct slice bytes)
{
    while (bytes.length) {
        ssize_t count = write(descriptor, bytes.data, bytes.length);
        if (count >= 0)
            bytes = slice_after(bytes, (size_t)count);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){descriptor, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

int console_fail_output(int cause)
{
    if (cause == EPIPE)
        return 128 + SIGPIPE;
    console_note("error: cannot write the output: %s", strerror(cause));
    return EXIT_FAILURE;
}
