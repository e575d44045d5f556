#include "agent/files/multipart.h"

#include "base/text.h"
#include "http/message.h"

#define MAX_BOUNDARY_LENGTH 70
#define LINE_END SLICE("\r\n")

enum phase { PREAMBLE, HEAD, BODY, EPILOGUE };

struct multipart {
    enum phase phase;
    struct buffer delimiter; /* CR LF - - and the boundary. Only its first byte is a CR */
    size_t matched;          /* the input so far ends with this much of the delimiter */
    struct buffer head;      /* all that follows a delimiter, up to the part's data */
    struct buffer field, filename;
    /*
     * Browsers, Node.js and curl write a name as HTML says: %22, %0A and %0D, and a backslash is itself. Python's and
     * Go's libraries escape with backslashes, and Python's also writes other control characters as %XX. Nothing in a
     * head says which it is, but only the former begin their boundaries with a dash.
     */
    bool html_quoting;
    const char *flaw;
};

static bool is_escaped_byte(char byte, bool html_quoting)
{
    return byte == '"' || byte == '\r' || byte == '\n' || (!html_quoting && byte > 0 && byte < ' ');
}

/* How much of the text is one escape, whose byte it appends; or 0. */
static size_t take_escape(struct slice text, bool html_quoting, struct buffer *out)
{
    if (!html_quoting && text.length >= 2 && text.data[0] == '\\' && (text.data[1] == '\\' || text.data[1] == '"')) {
        buffer_append(out, text.data + 1, 1);
        return 2;
    }
    AUTO_BUFFER struct buffer byte = {0};
    /* The escapes are written in capitals, so %0a is part of the name. */
    if (text.length < 3 || text.data[0] != '%' || text.data[2] >= 'a' ||
        !percent_decode(&byte, (struct slice){text.data, 3}) || !is_escaped_byte(byte.data[0], html_quoting))
        return 0;
    buffer_append(out, byte.data, 1);
    return 3;
}

static bool take_quoted(struct slice *text, bool html_quoting, struct buffer *out)
{
    for (*text = slice_after(*text, 1); text->length && text->data[0] != '"';) {
        size_t length = take_escape(*text, html_quoting, out);
        if (!length)
            buffer_append(out, text->data, ++length);
        *text = slice_after(*text, length);
    }
    return text->length && slice_trim(slice_take(text, ';')).length == 1;
}

/* Reads `TYPE; NAME=VALUE; NAME="VALUE"`, and leaves `out` empty if the name is not there. False if it is malformed. */
static bool find_parameter(struct slice text, struct slice wanted, bool html_quoting, struct buffer *out)
{
    slice_take(&text, ';');
    while (slice_trim(text).length) {
        struct slice name = slice_trim(slice_take(&text, '='));
        text = slice_trim(text);
        out->length = 0;
        if (!text.length || text.data[0] != '"')
            buffer_append_slice(out, slice_trim(slice_take(&text, ';')));
        else if (!take_quoted(&text, html_quoting, out))
            return false;
        if (slice_equal_nocase(name, wanted))
            return true;
    }
    out->length = 0;
    return true;
}

struct multipart *multipart_new(struct slice content_type)
{
    AUTO_BUFFER struct buffer boundary = {0};
    if (!find_parameter(content_type, SLICE("boundary"), true, &boundary) || !boundary.length ||
        boundary.length > MAX_BOUNDARY_LENGTH || !http_is_text(buffer_slice(&boundary)))
        return NULL;
    struct multipart *multipart = memory_new(struct multipart);
    buffer_printf(&multipart->delimiter, "\r\n--%s", boundary.data);
    multipart->matched = LINE_END.length; /* the first delimiter needs no line before it */
    multipart->html_quoting = boundary.data[0] == '-';
    return multipart;
}

void multipart_free(struct multipart *multipart)
{
    if (!multipart)
        return;
    buffer_free(&multipart->delimiter);
    buffer_free(&multipart->head);
    buffer_free(&multipart->field);
    buffer_free(&multipart->filename);
    free(multipart);
}

/* Where the delimiter begins, or a start of it that the input ends with; the input's length if there is neither. */
static size_t find_delimiter(struct slice input, struct slice delimiter)
{
    const char *found = memmem(input.data, input.length, delimiter.data, delimiter.length);
    if (found)
        return (size_t)(found - input.data);
    size_t tail = MIN(input.length, delimiter.length - 1);
    found = memrchr(input.data + input.length - tail, '\r', tail);
    size_t start = found ? (size_t)(found - input.data) : input.length;
    return memcmp(input.data + start, delimiter.data, input.length - start) == 0 ? start : input.length;
}

/* Returns data that is certainly no part of a delimiter. */
static struct slice take_data(struct multipart *multipart, struct slice *input)
{
    struct slice delimiter = buffer_slice(&multipart->delimiter);
    struct slice data = {input->data, multipart->matched ? 0 : find_delimiter(*input, delimiter)};
    *input = slice_after(*input, data.length);
    size_t count = MIN(input->length, delimiter.length - multipart->matched);
    if (memcmp(input->data, delimiter.data + multipart->matched, count) != 0) {
        data = (struct slice){delimiter.data, multipart->matched};
        multipart->matched = 0;
        return data;
    }
    *input = slice_after(*input, count);
    multipart->matched += count;
    if (multipart->matched == delimiter.length) {
        multipart->phase = HEAD;
        multipart->matched = multipart->head.length = 0;
    }
    return data;
}

static const char *read_field(struct multipart *multipart, struct slice value)
{
    struct slice name = slice_take(&value, ':');
    value = slice_trim(value);
    if (!http_is_token(name))
        return "a line of a part's head is not NAME: VALUE";
    if (slice_equal_nocase(name, SLICE("Content-Transfer-Encoding")) &&
        !http_list_has(SLICE("binary,8bit,7bit"), value))
        return "a part has a Content-Transfer-Encoding, which is not supported";
    if (slice_equal_nocase(name, SLICE("Content-Disposition")) &&
        !(find_parameter(value, SLICE("name"), multipart->html_quoting, &multipart->field) &&
          find_parameter(value, SLICE("filename"), multipart->html_quoting, &multipart->filename)))
        return "a part's Content-Disposition has a quote out of place";
    return NULL;
}

static struct slice take_line(struct slice *lines)
{
    struct slice line = slice_take(lines, '\n');
    line.length -= line.length && line.data[line.length - 1] == '\r';
    return line;
}

static const char *read_head(struct multipart *multipart)
{
    struct slice lines = buffer_slice(&multipart->head);
    multipart->field.length = multipart->filename.length = 0;
    const char *flaw = slice_trim(take_line(&lines)).length ? "a boundary is followed by other text" : NULL;
    while (!flaw && lines.length > LINE_END.length)
        flaw = read_field(multipart, take_line(&lines));
    return flaw;
}

/* Takes a line at most, and returns whether the head is whole. */
static bool take_head(struct multipart *multipart, struct slice *input)
{
    struct buffer *head = &multipart->head;
    const char *end = memchr(input->data, '\n', input->length);
    size_t count = end ? (size_t)(end + 1 - input->data) : input->length;
    buffer_append(head, input->data, MIN(count, MULTIPART_MAX_HEAD_SIZE + 1));
    *input = slice_after(*input, count);
    if (text_has_prefix(head->data, "--"))
        multipart->phase = EPILOGUE;
    else if (head->length > MULTIPART_MAX_HEAD_SIZE)
        multipart->flaw = "a part's head is larger than 16 KiB";
    else if (head->length >= 4 && memcmp(head->data + head->length - 4, "\r\n\r\n", 4) == 0)
        return !(multipart->flaw = read_head(multipart));
    return false;
}

struct multipart_item multipart_next(struct multipart *multipart, struct slice *input)
{
    while (input->length && !multipart->flaw) {
        enum phase phase = multipart->phase;
        if (phase == EPILOGUE) {
            *input = slice_after(*input, input->length);
        } else if (phase != HEAD) {
            struct slice data = take_data(multipart, input);
            if (data.length && phase == BODY)
                return (struct multipart_item){MULTIPART_DATA, .data = data};
        } else if (take_head(multipart, input)) {
            multipart->phase = BODY;
            return (struct multipart_item){MULTIPART_PART, buffer_slice(&multipart->field),
                                           buffer_slice(&multipart->filename)};
        }
    }
    return (struct multipart_item){multipart->flaw ? MULTIPART_MALFORMED : MULTIPART_NEEDS_INPUT,
                                   .flaw = multipart->flaw};
}

bool multipart_complete(const struct multipart *multipart)
{
    return multipart->phase == EPILOGUE;
}
