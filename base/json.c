#include "base/json.h"

#include "base/json_arena.h"
#include "base/log.h"
#include "base/text.h"

#include <limits.h>
#include <math.h>

/* From here on, cJSON prints an integer in exponent form or rounds it. */
#define INEXACT_FROM 1e15

static const char escaped_nul[] = "\\u0000";
static const char stored_nul[] = "\xc0\x80";

static void protect_nuls(struct buffer *out, struct slice text)
{
    size_t escape_length = strlen(escaped_nul);
    for (size_t i = 0, step; i < text.length; i += step) {
        size_t left = text.length - i;
        if (left >= escape_length && memcmp(text.data + i, escaped_nul, escape_length) == 0) {
            buffer_append_text(out, stored_nul);
            step = escape_length;
        } else {
            step = text.data[i] == '\\' && left > 1 ? 2 : 1;
            buffer_append(out, text.data + i, step);
        }
    }
}

static void restore_nuls(struct buffer *out, const char *text, struct slice replacement)
{
    for (const char *found; (found = strstr(text, stored_nul)); text = found + strlen(stored_nul)) {
        buffer_append(out, text, (size_t)(found - text));
        buffer_append(out, replacement.data, replacement.length);
    }
    buffer_append_text(out, text);
}

static bool is_inexact(const cJSON *json)
{
    return cJSON_IsNumber(json) && fabs(json->valuedouble) >= INEXACT_FROM;
}

static bool holds_inexact(const cJSON *json)
{
    json_for_each(child, json) {
        if (child->child ? holds_inexact(child) : is_inexact(child))
            return true;
    }
    return false;
}

/* Takes the next number, as it was written, from text that has already parsed. */
static struct slice take_number(struct slice *text)
{
    size_t start = 0;
    for (bool quoted = false; start < text->length; start++) {
        char byte = text->data[start];
        if (!quoted && (byte == '-' || (byte >= '0' && byte <= '9')))
            break;
        quoted ^= byte == '"';
        start += byte == '\\';
    }
    start = MIN(start, text->length);
    size_t end = start;
    while (end < text->length && text->data[end] && strchr("+-.eE0123456789", text->data[end]))
        end++;
    struct slice number = {text->data + start, end - start};
    *text = (struct slice){text->data + end, text->length - end};
    return number;
}

/* Numbers stand in the tree in the order of the text. */
static void keep_digits(cJSON *json, struct slice *text)
{
    for (cJSON *child = json->child; child; child = child->next) {
        if (!cJSON_IsNumber(child)) {
            keep_digits(child, text);
            continue;
        }
        struct slice digits = take_number(text);
        if (is_inexact(child)) {
            child->type = cJSON_Raw;
            child->valuestring = text_from_slice(digits);
        }
    }
}

cJSON *json_parse(struct slice text)
{
    AUTO_BUFFER struct buffer protected = {0};
    if (!text.length)
        return NULL;
    if (memmem(text.data, text.length, escaped_nul, strlen(escaped_nul))) {
        protect_nuls(&protected, text);
        text = buffer_slice(&protected);
    }
    const char *end = NULL;
    json_arena_open();
    cJSON *json = cJSON_ParseWithLengthOpts(text.data, text.length, &end, false);
    json_arena_close();
    for (; json && end < text.data + text.length; end++) {
        if (!*end || !strchr(" \t\r\n", *end)) {
            cJSON_Delete(json);
            return NULL;
        }
    }
    if (json && holds_inexact(json))
        keep_digits(json, &text);
    return json;
}

char *json_print(const cJSON *json)
{
    char *text = cJSON_PrintUnformatted(json);
    if (!text)
        return text_copy("null");
    if (!strstr(text, stored_nul))
        return text;
    struct buffer restored = {0};
    restore_nuls(&restored, text, slice_of(escaped_nul));
    free(text);
    return buffer_take(&restored);
}

const cJSON *json_at_path(const cJSON *json, const char *const *names)
{
    for (; json && *names; names++)
        json = cJSON_IsObject(json) ? cJSON_GetObjectItemCaseSensitive(json, *names) : NULL;
    return cJSON_IsNull(json) ? NULL : json;
}

const char *json_string(const cJSON *json, const char *fallback)
{
    return json && cJSON_IsString(json) ? json->valuestring : fallback;
}

char *json_copy_string(const cJSON *json)
{
    const char *text = json_string(json, "");
    return *text ? text_copy(text) : NULL;
}

void json_bytes(const cJSON *json, struct buffer *out)
{
    restore_nuls(out, json_string(json, ""), (struct slice){"", 1});
}

int64_t json_integer(const cJSON *json, int64_t fallback)
{
    if (json && cJSON_IsRaw(json))
        text_to_integer(json->valuestring, &fallback);
    return json && cJSON_IsNumber(json) && !is_inexact(json) ? (int64_t)json->valuedouble : fallback;
}

int json_int(const cJSON *json, int fallback)
{
    int64_t number = json_integer(json, fallback);
    return (int)MAX(INT_MIN, MIN(number, INT_MAX));
}

double json_number(const cJSON *json, double fallback)
{
    return json && (cJSON_IsNumber(json) || cJSON_IsRaw(json)) ? json->valuedouble : fallback;
}

bool json_is_true(const cJSON *json)
{
    return cJSON_IsTrue(json);
}

instant json_time(const cJSON *json)
{
    instant wall = 0;
    time_parse(json_string(json, ""), &wall);
    return wall;
}

bool json_duration(const cJSON *json, duration *result)
{
    return !json || duration_parse(json_string(json, ""), result);
}

cJSON *json_member(cJSON *object, const char *name)
{
    cJSON *member = cJSON_GetObjectItemCaseSensitive(object, name);
    if (!cJSON_IsObject(member))
        json_set(object, name, member = cJSON_CreateObject());
    return member;
}

void json_set(cJSON *object, const char *name, cJSON *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, name);
    cJSON_AddItemToObject(object, name, value);
}

void json_set_string(cJSON *object, const char *name, const char *text)
{
    AUTO_BUFFER struct buffer repaired = {0};
    if (text && !utf8_valid(slice_of(text))) {
        utf8_repair(&repaired, slice_of(text));
        text = repaired.data;
    }
    json_set(object, name, text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

void json_set_integer(cJSON *object, const char *name, int64_t number)
{
    json_set(object, name, cJSON_CreateRaw(log_number(number).text));
}

void json_set_time(cJSON *object, const char *name, instant wall)
{
    json_set_string(object, name, wall ? time_format(wall).text : NULL);
}

cJSON *json_list(cJSON *object, const char *name)
{
    cJSON *list = cJSON_GetObjectItemCaseSensitive(object, name);
    if (!cJSON_IsArray(list))
        json_set(object, name, list = cJSON_CreateArray());
    return list;
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}
