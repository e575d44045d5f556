/* json_parse takes the same texts as cJSON's parser and builds the same trees. json_parse_at agrees with json_at. */
#include "base/json.h"

#include <assert.h>
#include <ctype.h>

/* cJSON ends a string at `\u0000` and at a `\u` without four digits. It refuses a byte order mark before a digit. */
static bool cjson_is_wrong_about(struct slice text)
{
    for (size_t i = 0; i + 1 < text.length; i++) {
        if (text.data[i] != '\\' || text.data[++i] != 'u')
            continue;
        size_t digits = 0;
        while (digits < 4 && i + 1 + digits < text.length && isxdigit((unsigned char)text.data[i + 1 + digits]))
            digits++;
        if (digits < 4 || memcmp(text.data + i + 1, "0000", 4) == 0)
            return true;
    }
    return text.length == 4 && *text.data == '\xef';
}

/* Some versions of cJSON refuse a number of 64 bytes. */
static bool has_long_number(struct slice text)
{
    size_t run = 0;
    for (size_t i = 0; i < text.length && run < 64; i++)
        run = text.data[i] && strchr("+-.eE0123456789", text.data[i]) ? run + 1 : 0;
    return run == 64;
}

static cJSON *parse_with_cjson(struct slice text)
{
    const char *end = NULL;
    cJSON *json = cJSON_ParseWithLengthOpts(text.data, text.length, &end, false);
    for (; json && end < text.data + text.length; end++) {
        if (!*end || !strchr(" \t\r\n", *end)) {
            cJSON_Delete(json);
            return NULL;
        }
    }
    return json;
}

static void assert_same_value(const cJSON *ours, const cJSON *theirs)
{
    assert(ours->type == theirs->type || (cJSON_IsRaw(ours) && cJSON_IsNumber(theirs)));
    assert(ours->valuedouble == theirs->valuedouble && ours->valueint == theirs->valueint);
    assert(!cJSON_IsRaw(ours) || strtod(ours->valuestring, NULL) == theirs->valuedouble);
    assert(!cJSON_IsString(ours) || strcmp(ours->valuestring, theirs->valuestring) == 0);
    const cJSON *other = theirs->child;
    json_for_each(child, ours) {
        assert(other && (child->next ? child->next : ours->child)->prev == child);
        assert(cJSON_IsObject(ours) ? strcmp(child->string, other->string) == 0 : !child->string);
        assert_same_value(child, other);
        other = other->next;
    }
    assert(!other);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    AUTO_JSON cJSON *ours = json_parse(text);
    AUTO_JSON cJSON *part = json_parse_at(text, "a", "b");
    if (json_at(ours, "a", "b"))
        assert_same_value(part, json_at(ours, "a", "b"));
    else
        assert(!ours || !part || cJSON_IsNull(part));
    if (cjson_is_wrong_about(text))
        return 0;
    AUTO_JSON cJSON *theirs = parse_with_cjson(text);
    assert(!ours == !theirs || (ours && has_long_number(text)));
    if (theirs)
        assert_same_value(ours, theirs);
    return 0;
}
