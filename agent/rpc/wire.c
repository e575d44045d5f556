#include "agent/rpc/wire.h"

#include "base/text.h"

#define MAX_USER_FIELD_SIZE 512
/* The protocol allows a timeout ten digits. */
#define MAX_NUMBER 9999999999

static const struct {
    const char *name;
    int status;
} codes[] = {
    [RPC_OK] = {"ok", 200},
    [RPC_INVALID_ARGUMENT] = {"invalid_argument", 400},
    [RPC_DEADLINE_EXCEEDED] = {"deadline_exceeded", 504},
    [RPC_NOT_FOUND] = {"not_found", 404},
    [RPC_ALREADY_EXISTS] = {"already_exists", 409},
    [RPC_PERMISSION_DENIED] = {"permission_denied", 403},
    [RPC_RESOURCE_EXHAUSTED] = {"resource_exhausted", 429},
    [RPC_FAILED_PRECONDITION] = {"failed_precondition", 400},
    [RPC_UNIMPLEMENTED] = {"unimplemented", 501},
    [RPC_INTERNAL] = {"internal", 500},
    [RPC_UNAUTHENTICATED] = {"unauthenticated", 401},
};

int rpc_code_status(enum rpc_code code)
{
    return codes[code].status;
}

cJSON *rpc_error_json(enum rpc_code code, const char *message)
{
    cJSON *json = cJSON_CreateObject();
    json_set_string(json, "code", codes[code].name);
    json_set_string(json, "message", message);
    return json;
}

bool rpc_read_user(const struct http_head *request, char **name, struct error *error)
{
    struct slice value = http_head_find(request, SLICE("Authorization"));
    *name = NULL;
    if (!value.data)
        return true;
    AUTO_BUFFER struct buffer decoded = {0};
    if (value.length > MAX_USER_FIELD_SIZE || !slice_equal_nocase(slice_take(&value, ' '), SLICE("Basic")) ||
        !base64_decode(&decoded, slice_trim(value)) || !http_is_text(buffer_slice(&decoded)))
        return error_set(error, "Authorization must be Basic, with a user's name");
    struct slice pair = buffer_slice(&decoded);
    struct slice user = slice_take(&pair, ':');
    *name = user.length ? text_from_slice(user) : NULL;
    return true;
}

bool rpc_is_json(const struct http_head *request, bool framed)
{
    struct slice type = http_head_find(request, SLICE("Content-Type"));
    return type.length && slice_equal_nocase(slice_trim(slice_take(&type, ';')),
                                             slice_of(framed ? "application/connect+json" : "application/json"));
}

static bool read_number(const struct http_head *request, const char *name, int64_t *number, struct error *error)
{
    struct slice value = http_head_find(request, slice_of(name));
    AUTO_FREE char *text = text_from_slice(value);
    *number = 0;
    return !value.data || (text_to_integer(text, number) && *number >= 0 && *number <= MAX_NUMBER) ||
           error_set(error, "%s must be a whole number of at most ten digits", name);
}

static bool is_encoded(const struct http_head *request, const char *name)
{
    struct slice value = http_head_find(request, slice_of(name));
    return value.length && !slice_equal_nocase(value, SLICE("identity"));
}

static enum rpc_code refuse_compression(struct error *error)
{
    error_set(error, "the sandbox's agent takes no compressed messages");
    return RPC_UNIMPLEMENTED;
}

enum rpc_code rpc_read_head(const struct http_head *request, struct rpc_head *head, struct error *error)
{
    if (is_encoded(request, "Content-Encoding") || is_encoded(request, "Connect-Content-Encoding"))
        return refuse_compression(error);
    if (!read_number(request, "Connect-Timeout-Ms", &head->timeout, error) ||
        !read_number(request, "Keepalive-Ping-Interval", &head->keepalive, error))
        return RPC_INVALID_ARGUMENT;
    head->keepalive *= SECOND;
    return RPC_OK;
}

void rpc_append_frame_head(struct buffer *out, uint8_t flags, size_t length)
{
    uint8_t head[] = {flags, (uint8_t)(length >> 24), (uint8_t)(length >> 16), (uint8_t)(length >> 8), (uint8_t)length};
    buffer_append(out, head, sizeof head);
}

enum rpc_code rpc_take_frame(struct slice *input, struct slice *message, struct error *error)
{
    *message = (struct slice){0};
    if (input->length < RPC_FRAME_HEAD_SIZE)
        return RPC_OK;
    const uint8_t *head = (const uint8_t *)input->data;
    size_t length = (size_t)head[1] << 24 | (size_t)head[2] << 16 | (size_t)head[3] << 8 | head[4];
    if (head[0] == RPC_FLAG_COMPRESSED)
        return refuse_compression(error);
    if (head[0] || length > RPC_MAX_MESSAGE_SIZE) {
        if (head[0])
            error_set(error, "a request's frame has the flags %d, and may have none", head[0]);
        else
            error_set(error, "a message may have at most %zu bytes", RPC_MAX_MESSAGE_SIZE);
        return RPC_INVALID_ARGUMENT;
    }
    if (input->length - RPC_FRAME_HEAD_SIZE >= length) {
        *message = (struct slice){input->data + RPC_FRAME_HEAD_SIZE, length};
        *input = slice_after(*input, RPC_FRAME_HEAD_SIZE + length);
    }
    return RPC_OK;
}

/* Every value but the outermost follows one of these signs. */
static size_t count_values(struct slice text)
{
    size_t count = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.data[i];
        count += !quoted && (byte == ',' || byte == '[' || byte == '{');
        quoted ^= byte == '"';
        i += byte == '\\';
    }
    return count;
}

cJSON *rpc_parse_message(struct slice text, struct error *error)
{
    if (count_values(text) > RPC_MAX_VALUES) {
        error_set(error, "a message may hold at most %d values", RPC_MAX_VALUES);
        return NULL;
    }
    cJSON *json = json_parse(text);
    if (cJSON_IsObject(json))
        return json;
    cJSON_Delete(json);
    error_set(error, "the message is not a JSON object");
    return NULL;
}

bool rpc_read_bytes(const cJSON *json, struct buffer *out)
{
    if (!cJSON_IsString(json))
        return false;
    struct slice text = slice_of(json->valuestring);
    for (int i = 0; i < 2 && text.length && text.data[text.length - 1] == '='; i++)
        text.length--;
    buffer_reserve(out, text.length / 4 * 3 + 8);
    /* In pieces, so that there is no further copy of the whole. */
    char piece[1024];
    while (text.length) {
        size_t length = MIN(text.length, sizeof piece);
        for (size_t i = 0; i < length; i++)
            piece[i] = (char)(text.data[i] == '+' ? '-' : text.data[i] == '/' ? '_' : text.data[i]);
        if (!base64url_decode(out, (struct slice){piece, length}))
            return false;
        text = slice_after(text, length);
    }
    return true;
}

bool rpc_read_uint32(const cJSON *json, uint32_t *result)
{
    int64_t number = json ? json_integer(json, -1) : 0;
    if (cJSON_IsString(json))
        text_to_integer(json_string(json, ""), &number);
    if (number < 0 || number > UINT32_MAX || json_number(json, (double)number) != (double)number)
        return false;
    *result = (uint32_t)number;
    return true;
}
