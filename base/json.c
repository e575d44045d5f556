#include "base/json.h"

#include "base/json_parser.h"
#include "base/log.h"
#include "base/text.h"

#include <limits.h>
#include <math.h>

static const char escaped_nul[] = "\\u0000";
static const char stored_nul[] = JSON_STORED_NUL;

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
    return cJSON_IsNumber(json) && fabs(json->valuedouble) >= JSON_INEXACT_FROM;
}

cJSON *json_parse(struct slice text)
{
    return json_parser_run(text, NULL);
}

cJSON *json_parse_at_path(struct slice text, const char *const *names)
{
    return json_parser_run(text, names);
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

/* Most names differ in their first byte, which spares the call that cJSON's own search makes for each. */
static const cJSON *find_member(const cJSON *object, const char *name)
{
    json_for_each(member, (object->type & 0xff) == cJSON_Object ? object : NULL) {
        if (member->string && *member->string == *name && strcmp(member->string, name) == 0)
            return member;
    }
    return NULL;
}

const cJSON *json_at_path(const cJSON *json, const char *const *names)
{
    for (; json && *names; names++)
        json = find_member(json, *names);
    return cJSON_IsNull(json) ? NULL : json;
}

const char *json_string(const cJSON *json, const char *fallback)
{
    return json && cJSON_IsString(json) ? json->valuestring : fallback;
}

bool json_is(const cJSON *json, const char *text)
{
    return text && text_equal(json_string(json, NULL), text);
}

char **json_copy_strings(const cJSON *array)
{
    char **strings = memory_new_array(char *, (size_t)cJSON_GetArraySize(array) + 1);
    size_t count = 0;
    json_for_each(item, array)
        strings[count++] = text_copy(json_string(item, ""));
    return strings;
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
