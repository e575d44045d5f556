#include "kube/config/yaml.h"

#include "base/map.h"
#include "base/text.h"

#include <yaml.h>

#define DEPTH_LIMIT 100
/* Bytes of tree, copies made for aliases included. */
#define SIZE_LIMIT ((size_t)48 << 20)

struct yaml_anchor {
    struct map_node node;
    const cJSON *value; /* NULL while it is being read */
    char name[];
};

struct yaml_reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct slice text;
    struct map anchors;
    cJSON *spent; /* keys and merged mappings, which an alias may still refer to */
    size_t size;
    struct error *error;
};

int yaml_line(const cJSON *node)
{
    return node->valueint;
}

static int current_line(const struct yaml_reader *reader)
{
    return (int)reader->event.start_mark.line + 1;
}

static bool refuse(struct yaml_reader *reader, const char *cause)
{
    return error_set(reader->error, "%d: %s", current_line(reader), cause);
}

static bool advance(struct yaml_reader *reader)
{
    yaml_event_delete(&reader->event);
    const yaml_parser_t *parser = &reader->parser;
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return true;
    size_t line = parser->problem_mark.line + 1;
    /* An encoding error comes with an offset instead of a line. */
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < MIN(parser->problem_offset, reader->text.length); i++)
            line += reader->text.data[i] == '\n';
    }
    return error_set(reader->error, "%zu: %s%s%s", line, parser->problem ? parser->problem : "not YAML",
                     parser->context ? " " : "", parser->context ? parser->context : "");
}

static bool charge(struct yaml_reader *reader, size_t text_length, int depth)
{
    reader->size += 2 * sizeof(cJSON) + text_length;
    if (depth > DEPTH_LIMIT)
        return refuse(reader, "nested more than 100 levels deep");
    return reader->size <= SIZE_LIMIT || refuse(reader, "too large once its aliases are expanded");
}

static bool is_one_of(const char *text, const char *const *words)
{
    while (*words && strcmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

static bool read_number(const char *text, double *result)
{
    if (!strchr("+-.0123456789", *text))
        return false;
    AUTO_BUFFER struct buffer digits = {0};
    for (; *text; text++)
        buffer_append(&digits, text, *text != '_');
    const char *start = buffer_slice(&digits).data;
    bool hexadecimal = text_has_prefix(start, "0x");
    if (strspn(start, hexadecimal ? "0123456789abcdefABCDEFx" : "+-.0123456789eE") != digits.length)
        return false;
    char *end;
    *result = strtod(start, &end);
    return end != start && !*end && *result - *result == 0;
}

static cJSON *read_scalar(const yaml_event_t *event)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    static const char *const truths[] = {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON", NULL};
    static const char *const falsehoods[] = {"n",     "N",     "no",  "No",  "NO",  "false",
                                             "False", "FALSE", "off", "Off", "OFF", NULL};
    static const char *const typed_tags[] = {YAML_NULL_TAG, YAML_BOOL_TAG, YAML_INT_TAG, YAML_FLOAT_TAG, NULL};
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    AUTO_BUFFER struct buffer binary = {0};
    double number;
    if (text_equal(tag, "tag:yaml.org,2002:binary") && base64_decode(&binary, slice_of(text)))
        return cJSON_CreateString(buffer_slice(&binary).data);
    if (tag ? !is_one_of(tag, typed_tags) : event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return cJSON_CreateString(text);
    if (is_one_of(text, nulls))
        return cJSON_CreateNull();
    if (is_one_of(text, truths) || is_one_of(text, falsehoods))
        return cJSON_CreateBool(is_one_of(text, truths));
    return read_number(text, &number) ? cJSON_CreateNumber(number) : cJSON_CreateString(text);
}

static bool charge_copy(struct yaml_reader *reader, const cJSON *node, int depth)
{
    if (!charge(reader, slice_of(node->string).length + slice_of(node->valuestring).length, depth))
        return false;
    json_for_each(child, node) {
        if (!charge_copy(reader, child, depth + 1))
            return false;
    }
    return true;
}

static cJSON *read_alias(struct yaml_reader *reader, int depth)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct yaml_anchor *anchor = map_get(&reader->anchors, name, struct yaml_anchor, node);
    if (!anchor || !anchor->value) {
        error_set(reader->error, "%d: the anchor \"%s\" %s", current_line(reader), name,
                  anchor ? "contains itself" : "is not defined");
        return NULL;
    }
    return charge_copy(reader, anchor->value, depth) ? cJSON_Duplicate(anchor->value, true) : NULL;
}

static struct yaml_anchor *open_anchor(struct yaml_reader *reader, const yaml_char_t *text)
{
    const char *name = (const char *)text;
    if (!name)
        return NULL;
    struct yaml_anchor *anchor = map_get(&reader->anchors, name, struct yaml_anchor, node);
    if (!anchor) {
        anchor = memory_zeroed(sizeof(*anchor) + strlen(name) + 1);
        map_insert(&reader->anchors, &anchor->node, memcpy(anchor->name, name, strlen(name) + 1));
    }
    anchor->value = NULL;
    return anchor;
}

/* In front, so that a lookup finds the member that was written last. */
static void put_member(cJSON *mapping, const char *name, cJSON *value)
{
    cJSON_AddItemToObject(mapping, name, value);
    if (mapping->child != value)
        cJSON_InsertItemInArray(mapping, 0, cJSON_DetachItemViaPointer(mapping, value));
}

static const cJSON *previous_child(const cJSON *parent, const cJSON *child)
{
    return child == parent->child ? NULL : child ? child->prev : parent->child->prev;
}

/* As in kubectl, merged members replace those above the merge key, and the first of a list of mappings wins. */
static bool merge(struct yaml_reader *reader, cJSON *mapping, const cJSON *source, bool may_be_list, int depth)
{
    bool list = may_be_list && cJSON_IsArray(source);
    if (!list && !cJSON_IsObject(source))
        return refuse(reader, "the merge key << needs a mapping or a list of mappings");
    for (const cJSON *child = NULL; (child = previous_child(source, child));) {
        if (!(list ? merge(reader, mapping, child, false, depth) : charge_copy(reader, child, depth)))
            return false;
        if (!list)
            put_member(mapping, child->string, cJSON_Duplicate(child, true));
    }
    return true;
}

static cJSON *read_node(struct yaml_reader *reader, int depth);

static bool read_member(struct yaml_reader *reader, cJSON *mapping, int depth)
{
    bool plain = reader->event.type == YAML_SCALAR_EVENT && reader->event.data.scalar.plain_implicit;
    cJSON *key = read_node(reader, depth);
    if (!key)
        return false;
    cJSON_AddItemToArray(reader->spent, key);
    if (cJSON_IsObject(key) || cJSON_IsArray(key) || cJSON_IsNull(key))
        return refuse(reader, "a key must be text");
    cJSON *value = advance(reader) ? read_node(reader, depth) : NULL;
    if (!value)
        return false;
    AUTO_FREE char *name = cJSON_IsString(key) ? text_copy(key->valuestring) : json_print(key);
    if (plain && text_equal(name, "<<")) {
        cJSON_AddItemToArray(reader->spent, value);
        return merge(reader, mapping, value, true, depth);
    }
    put_member(mapping, name, value);
    return true;
}

static bool read_children(struct yaml_reader *reader, cJSON *parent, int depth)
{
    while (advance(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT || reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!(cJSON_IsObject(parent) ? read_member(reader, parent, depth)
                                     : cJSON_AddItemToArray(parent, read_node(reader, depth))))
            return false;
    }
    return false;
}

static cJSON *read_node(struct yaml_reader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth);
    bool scalar = event->type == YAML_SCALAR_EVENT;
    bool mapping = event->type == YAML_MAPPING_START_EVENT;
    if (!charge(reader, scalar ? event->data.scalar.length : 0, depth))
        return NULL;
    struct yaml_anchor *anchor = open_anchor(reader, scalar    ? event->data.scalar.anchor
                                                     : mapping ? event->data.mapping_start.anchor
                                                               : event->data.sequence_start.anchor);
    cJSON *node = scalar ? read_scalar(event) : mapping ? cJSON_CreateObject() : cJSON_CreateArray();
    node->valueint = current_line(reader);
    if (!scalar && !read_children(reader, node, depth + 1)) {
        cJSON_Delete(node);
        return NULL;
    }
    if (anchor && !anchor->value)
        anchor->value = node;
    return node;
}

static cJSON *read_document(struct yaml_reader *reader)
{
    do {
        if (!advance(reader))
            return NULL;
    } while (reader->event.type == YAML_STREAM_START_EVENT || reader->event.type == YAML_DOCUMENT_START_EVENT);
    return reader->event.type == YAML_STREAM_END_EVENT ? cJSON_CreateNull() : read_node(reader, 0);
}

cJSON *yaml_to_json(struct slice text, struct error *error)
{
    struct yaml_reader reader = {.text = text, .spent = cJSON_CreateArray(), .error = error};
    map_init(&reader.anchors, &fixed_hash_seed);
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text.data, text.length);
    cJSON *document = read_document(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    map_for_each(anchor, &reader.anchors, struct yaml_anchor, node)
        free(anchor);
    map_clear(&reader.anchors);
    cJSON_Delete(reader.spent);
    return document;
}
