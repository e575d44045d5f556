#include "http/message.h"

static struct slice place(char **cursor, struct slice text)
{
    struct slice placed = {*cursor, text.length};
    if (text.length)
        *cursor = mempcpy(*cursor, text.data, text.length);
    return placed;
}

struct slice http_version_number(enum http_version version)
{
    switch (version) {
    case HTTP_VERSION_1_0:
        return SLICE("1.0");
    case HTTP_VERSION_2:
        return SLICE("2");
    case HTTP_VERSION_1_1:
        break;
    }
    return SLICE("1.1");
}

size_t http_head_size(const struct http_head *head)
{
    size_t size = sizeof *head + head->method.length + head->authority.length + head->path.length + head->query.length +
                  head->reason.length;
    http_for_each_field(field, head)
        size += sizeof *field + field->name.length + field->value.length;
    return size;
}

struct http_head *http_head_copy(const struct http_head *head, size_t spare_fields)
{
    size_t field_room = head->field_count + spare_fields;
    struct http_head *copy = memory_resize(NULL, http_head_size(head) + spare_fields * sizeof(struct http_field));
    *copy = *head;
    copy->fields = (struct http_field *)(copy + 1);
    char *cursor = (char *)(copy->fields + field_room);
    struct slice *texts[] = {&copy->method, &copy->authority, &copy->path, &copy->query, &copy->reason};
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        *texts[i] = place(&cursor, *texts[i]);
    for (size_t i = 0; i < head->field_count; i++) {
        copy->fields[i].name = place(&cursor, head->fields[i].name);
        copy->fields[i].value = place(&cursor, head->fields[i].value);
        copy->fields[i].kind = head->fields[i].kind;
    }
    return copy;
}

struct slice http_head_find(const struct http_head *head, struct slice name)
{
    http_for_each_field(field, head) {
        if (slice_equal_nocase(field->name, name))
            return field->value;
    }
    return (struct slice){0};
}

bool http_is_idempotent(const struct http_head *request)
{
    const struct slice methods[] = {SLICE("GET"),    SLICE("HEAD"),    SLICE("PUT"),
                                    SLICE("DELETE"), SLICE("OPTIONS"), SLICE("TRACE")};
    for (size_t i = 0; i < ARRAY_LENGTH(methods); i++) {
        if (slice_equal(request->method, methods[i]))
            return true;
    }
    return false;
}

bool http_is_event_stream(const struct http_head *response)
{
    return slice_begins_nocase(http_head_find(response, SLICE("Content-Type")), SLICE("text/event-stream"));
}

static char fold(char letter)
{
    return (char)(letter == '_' ? '-' : ascii_lower(letter));
}

bool http_names_alike(struct slice a, struct slice b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++) {
        if (fold(a.data[i]) != fold(b.data[i]))
            return false;
    }
    return true;
}

enum http_field_kind http_field_kind_of(struct slice name)
{
#define KNOWN(literal, kind) \
    { \
        {literal, sizeof(literal) - 1}, kind \
    }
    static const struct {
        struct slice name;
        enum http_field_kind kind;
    } known[] = {
        KNOWN("host", HTTP_FIELD_HOST),
        KNOWN("date", HTTP_FIELD_DATE),
        KNOWN("content-length", HTTP_FIELD_CONTENT_LENGTH),
        KNOWN("content-type", HTTP_FIELD_CONTENT_TYPE),
        KNOWN("connection", HTTP_FIELD_CONNECTION),
        KNOWN("authorization", HTTP_FIELD_AUTHORIZATION),
        KNOWN("cookie", HTTP_FIELD_COOKIE),
        KNOWN("expect", HTTP_FIELD_EXPECT),
        KNOWN("keep-alive", HTTP_FIELD_HOP),
        KNOWN("proxy-authenticate", HTTP_FIELD_HOP),
        KNOWN("proxy-authorization", HTTP_FIELD_HOP),
        KNOWN("proxy-connection", HTTP_FIELD_HOP),
        KNOWN("te", HTTP_FIELD_TE),
        KNOWN("transfer-encoding", HTTP_FIELD_TRANSFER_ENCODING),
        KNOWN("upgrade", HTTP_FIELD_UPGRADE),
        KNOWN("x-forwarded-for", HTTP_FIELD_FORWARDED_FOR),
        KNOWN("x-forwarded-host", HTTP_FIELD_FORWARDED_PLACE),
        KNOWN("x-forwarded-prefix", HTTP_FIELD_FORWARDED_PLACE),
        KNOWN("x-forwarded-proto", HTTP_FIELD_FORWARDED_PROTO),
    };
#undef KNOWN
    if (http_names_alike((struct slice){name.data, MIN(name.length, strlen("berth-"))}, SLICE("berth-")))
        return HTTP_FIELD_BERTH;
    for (size_t i = 0; i < ARRAY_LENGTH(known); i++) {
        if (http_names_alike(name, known[i].name))
            return memchr(name.data, '_', name.length) ? HTTP_FIELD_HOP : known[i].kind;
    }
    return HTTP_FIELD_OTHER;
}

bool http_is_token(struct slice text)
{
    static const bool allowed[256] = {
        ['0' ... '9'] = true, ['A' ... 'Z'] = true, ['^' ... 'z'] = true, ['#' ... '\''] = true,
        ['!'] = true,         ['*'] = true,         ['+'] = true,         ['-'] = true,
        ['.'] = true,         ['|'] = true,         ['~'] = true,
    };
    for (size_t i = 0; i < text.length; i++) {
        if (!allowed[(unsigned char)text.data[i]])
            return false;
    }
    return text.length;
}

bool http_is_text(struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return true;
}

bool http_is_host(struct slice host)
{
    static const bool allowed[256] = {
        ['0' ... ':'] = true, ['A' ... '['] = true, ['a' ... 'z'] = true, [']'] = true,
        ['-'] = true,         ['.'] = true,         ['_'] = true,         ['~'] = true,
    };
    for (size_t i = 0; i < host.length; i++) {
        if (!allowed[(unsigned char)host.data[i]])
            return false;
    }
    return true;
}

bool http_split_target(struct http_head *request, struct slice target)
{
    for (size_t i = 0; i < target.length; i++) {
        if ((unsigned char)target.data[i] <= ' ' || (unsigned char)target.data[i] >= 0x7f || target.data[i] == '#')
            return false;
    }
    struct slice rest = target;
    request->path = slice_take(&rest, '?');
    request->query = slice_after(target, request->path.length);
    return true;
}

bool http_list_has(struct slice list, struct slice token)
{
    while (list.length) {
        if (slice_equal_nocase(slice_trim(slice_take(&list, ',')), token))
            return true;
    }
    return false;
}
