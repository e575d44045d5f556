#include "http/grpc.h"

#define MAX_TIMEOUT_DIGITS 8
#define MAX_TIMEOUT_VALUE 99999999

/* A unit is `length` milliseconds divided by `parts`. */
static const struct {
    char letter;
    duration length;
    int64_t parts;
} units[] = {{'m', 1, 1}, {'S', SECOND, 1}, {'M', MINUTE, 1}, {'H', HOUR, 1}, {'u', 1, 1000}, {'n', 1, 1000000}};

bool grpc_is_message(const struct http_head *head)
{
    const struct slice type = SLICE("application/grpc");
    http_for_each_field(field, head) {
        if (field->kind != HTTP_FIELD_CONTENT_TYPE)
            continue;
        if (!slice_begins_nocase(field->value, type))
            return false;
        struct slice rest = slice_after(field->value, type.length);
        return !rest.length || rest.data[0] == '+' || rest.data[0] == ';';
    }
    return false;
}

enum grpc_code grpc_code_of_status(int status)
{
    switch (status) {
    case 401:
        return GRPC_UNAUTHENTICATED;
    case 403:
        return GRPC_PERMISSION_DENIED;
    case 404:
        return GRPC_NOT_FOUND;
    case 408:
    case 504:
        return GRPC_DEADLINE_EXCEEDED;
    case 429:
    case 431:
        return GRPC_RESOURCE_EXHAUSTED;
    case 501:
        return GRPC_UNIMPLEMENTED;
    default:
        return status < 500 ? GRPC_INVALID_ARGUMENT : GRPC_UNAVAILABLE;
    }
}

void grpc_add_status(struct http_head *head, enum grpc_code code, const char *message, struct buffer *text)
{
    buffer_append_number(text, code, 10);
    size_t digits = text->length;
    for (const char *at = message; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte >= 0x7f || byte == '%')
            buffer_printf(text, "%%%02X", byte);
        else
            buffer_append(text, at, 1);
    }
    http_head_add(head, SLICE("grpc-status"), (struct slice){text->data, digits});
    http_head_add(head, SLICE("grpc-message"), slice_after(buffer_slice(text), digits));
}

static int64_t divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

bool grpc_parse_timeout(struct slice text, duration *timeout)
{
    if (text.length < 2 || text.length > MAX_TIMEOUT_DIGITS + 1)
        return false;
    int64_t value = 0;
    for (size_t i = 0; i < text.length - 1; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
        value = value * 10 + (text.data[i] - '0');
    }
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        if (units[i].letter == text.data[text.length - 1]) {
            *timeout = divide_up(value * units[i].length, units[i].parts);
            return true;
        }
    }
    return false;
}

struct slice grpc_format_timeout(char room[GRPC_TIMEOUT_SIZE], duration timeout)
{
    size_t unit = 0;
    while (units[unit].length < HOUR && divide_up(timeout, units[unit].length) > MAX_TIMEOUT_VALUE)
        unit++;
    int64_t value = MIN(divide_up(timeout, units[unit].length), MAX_TIMEOUT_VALUE);
    struct slice digits = slice_from_number(room, GRPC_TIMEOUT_SIZE - 1, (uint64_t)value, 10);
    room[GRPC_TIMEOUT_SIZE - 1] = units[unit].letter;
    return (struct slice){digits.data, digits.length + 1};
}
