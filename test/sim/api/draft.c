/* Edits, compares, freezes and prints sorted JSON trees. */
#include "test/sim/api/draft.h"

#include "base/log.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>

#define BLOCK_SIZE ((size_t)64 * 1024)

struct draft_block {
    struct draft_block *next;
    size_t size;
    _Alignas(cJSON) char bytes[];
};

static void *allocate(struct draft_arena *arena, size_t size)
{
    size = (size + _Alignof(cJSON) - 1) / _Alignof(cJSON) * _Alignof(cJSON);
    if (!arena->blocks || size > arena->blocks->size - arena->used) {
        struct draft_block *block = memory_resize(NULL, sizeof *block + MAX(size, BLOCK_SIZE));
        *block = (struct draft_block){arena->blocks, MAX(size, BLOCK_SIZE)};
        *arena = (struct draft_arena){block};
    }
    arena->used += size;
    return arena->blocks->bytes + arena->used - size;
}

void draft_arena_reset(struct draft_arena *arena)
{
    while (arena->blocks && arena->blocks->next) {
        struct draft_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->used = 0;
}

void draft_arena_free(struct draft_arena *arena)
{
    draft_arena_reset(arena);
    free(arena->blocks);
    arena->blocks = NULL;
}

char *draft_text(struct draft_arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(allocate(arena, size), text, size);
}

/* As strcmp. Names are short, and ASan's strcmp is slow to start. */
static int compare_names(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return (unsigned char)*a - (unsigned char)*b;
}

static int type_of(const cJSON *json)
{
    return json->type & 0xff;
}

cJSON *draft_new(struct draft_arena *arena, int type)
{
    cJSON *node = allocate(arena, sizeof *node);
    *node = (cJSON){.type = type};
    return node;
}

cJSON *draft_string(struct draft_arena *arena, const char *text)
{
    cJSON *node = draft_new(arena, cJSON_String);
    node->valuestring = draft_text(arena, text);
    return node;
}

cJSON *draft_integer(struct draft_arena *arena, int64_t number)
{
    cJSON *node = draft_new(arena, cJSON_Number);
    node->valuedouble = (double)number;
    return node;
}

cJSON *draft_copy(struct draft_arena *arena, const cJSON *json)
{
    if (!json)
        return NULL;
    cJSON *copy = draft_new(arena, type_of(json));
    copy->valuestring = json->valuestring;
    copy->valuedouble = json->valuedouble;
    cJSON *last = NULL;
    json_for_each(child, json) {
        cJSON *item = draft_copy(arena, child);
        if (copy->type == cJSON_Object && last && compare_names(last->string, child->string) >= 0) {
            draft_put(copy, child->string, item);
            last = item->next ? last : item;
        } else {
            item->string = child->string;
            *(last ? &last->next : &copy->child) = item;
            last = item;
        }
    }
    return copy;
}

/* Where the member is, or would go. */
static cJSON **place_of(cJSON *object, const char *name)
{
    cJSON **place = &object->child;
    while (*place && compare_names((*place)->string, name) < 0)
        place = &(*place)->next;
    return place;
}

cJSON *draft_get(cJSON *object, const char *name)
{
    cJSON *member = object && object->type == cJSON_Object ? *place_of(object, name) : NULL;
    return member && compare_names(member->string, name) == 0 ? member : NULL;
}

void draft_put(cJSON *object, const char *name, cJSON *value)
{
    cJSON **place = place_of(object, name);
    if (*place && compare_names((*place)->string, name) == 0)
        *place = (*place)->next;
    if (!value)
        return;
    value->string = (char *)name;
    value->next = *place;
    *place = value;
}

cJSON *draft_member(struct draft_arena *arena, cJSON *object, const char *name, int type)
{
    cJSON *member = draft_get(object, name);
    if (!member || member->type != type)
        draft_put(object, name, member = draft_new(arena, type));
    return member;
}

void draft_append(cJSON *array, cJSON *item)
{
    cJSON **place = &array->child;
    while (*place)
        place = &(*place)->next;
    *place = item;
}

void draft_drop_nulls(cJSON *json)
{
    for (cJSON **place = &json->child; *place;) {
        if (json->type == cJSON_Object && (*place)->type == cJSON_NULL) {
            *place = (*place)->next;
        } else {
            draft_drop_nulls(*place);
            place = &(*place)->next;
        }
    }
}

void draft_merge(struct draft_arena *arena, cJSON *object, const cJSON *patch)
{
    json_for_each(change, patch) {
        if (type_of(change) == cJSON_Object) {
            draft_merge(arena, draft_member(arena, object, change->string, cJSON_Object), change);
        } else if (type_of(change) == cJSON_NULL) {
            draft_put(object, change->string, NULL);
        } else {
            /* Unlike RFC 7386, the real server also drops the null members of an array's items. */
            cJSON *value = draft_copy(arena, change);
            draft_drop_nulls(value);
            draft_put(object, change->string, value);
        }
    }
}

static bool same_text(const char *a, const char *b)
{
    return a == b || text_equal(a, b);
}

bool draft_equal(const cJSON *a, const cJSON *b)
{
    if (!a || !b)
        return a == b;
    if (a->type != b->type || a->valuedouble != b->valuedouble || !same_text(a->valuestring, b->valuestring))
        return false;
    for (a = a->child, b = b->child; a && b; a = a->next, b = b->next) {
        if (!same_text(a->string, b->string) || !draft_equal(a, b))
            return false;
    }
    return a == b;
}

static void measure(const cJSON *json, size_t *nodes, size_t *bytes)
{
    ++*nodes;
    *bytes += (json->string ? strlen(json->string) + 1 : 0) + (json->valuestring ? strlen(json->valuestring) + 1 : 0);
    json_for_each(child, json)
        measure(child, nodes, bytes);
}

static char *place_text(char **cursor, const char *text)
{
    char *start = *cursor;
    if (!text)
        return NULL;
    char *end = start;
    while ((*end++ = *text++)) {
    }
    *cursor = end;
    return start;
}

static cJSON *place_tree(const cJSON *json, cJSON **nodes, char **bytes)
{
    cJSON *copy = (*nodes)++;
    *copy = (cJSON){.type = json->type, .valuedouble = json->valuedouble};
    copy->string = place_text(bytes, json->string);
    copy->valuestring = place_text(bytes, json->valuestring);
    cJSON **place = &copy->child;
    json_for_each(child, json) {
        *place = place_tree(child, nodes, bytes);
        place = &(*place)->next;
    }
    return copy;
}

cJSON *draft_freeze(const cJSON *json)
{
    size_t node_count = 0, byte_count = 0;
    measure(json, &node_count, &byte_count);
    cJSON *nodes = memory_resize(NULL, node_count * sizeof *nodes + byte_count);
    char *bytes = (char *)(nodes + node_count);
    return place_tree(json, &nodes, &bytes);
}

static void print_byte(struct buffer *out, char byte)
{
    *buffer_reserve(out, 1) = byte;
    buffer_commit(out, 1);
}

/* Writes the escape for the character at `*text`, if it needs one, and moves past it. */
static char *escape(char *to, const unsigned char **text)
{
    static const char plain[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const unsigned char *at = (*text)++;
    const char *known = strchr(plain, *at);
    unsigned code = *at;
    if (known)
        return to + sprintf(to, "\\%c", letters[known - plain]);
    if (at[0] == 0xc0 && at[1] == 0x80) { /* how json_parse keeps a NUL */
        code = 0;
        *text += 1;
    } else if (at[0] == 0xe2 && at[1] == 0x80 && (at[2] == 0xa8 || at[2] == 0xa9)) {
        code = at[2] == 0xa8 ? 0x2028 : 0x2029;
        *text += 2;
    } else if (code >= 0x80) {
        *to = (char)code;
        return to + 1;
    }
    return to + sprintf(to, "\\u%04x", code);
}

void draft_print_string(struct buffer *out, const char *text)
{
    char *start = buffer_reserve(out, strlen(text) * strlen("\\u0000") + 2);
    char *to = start;
    *to++ = '"';
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        unsigned char byte = *at;
        if (byte < 0x20 || byte >= 0x80 || byte == '"' || byte == '\\' || byte == '<' || byte == '>' || byte == '&')
            to = escape(to, &at);
        else
            *to++ = (char)*at++;
    }
    *to++ = '"';
    buffer_commit(out, (size_t)(to - start));
}

static void print_number(struct buffer *out, double number)
{
    char text[32];
    if (fabs(number) < 1e15 && number == floor(number)) {
        buffer_append_text(out, log_number((int64_t)number).text);
        return;
    }
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    buffer_append_text(out, text);
}

void draft_print(struct buffer *out, const cJSON *json)
{
    bool object = json->type == cJSON_Object;
    if (object || json->type == cJSON_Array) {
        print_byte(out, object ? '{' : '[');
        json_for_each(child, json) {
            if (object) {
                draft_print_string(out, child->string);
                print_byte(out, ':');
            }
            draft_print(out, child);
            if (child->next)
                print_byte(out, ',');
        }
        print_byte(out, object ? '}' : ']');
    } else if (json->type == cJSON_String) {
        draft_print_string(out, json->valuestring);
    } else if (json->type == cJSON_Number) {
        print_number(out, json->valuedouble);
    } else if (json->type == cJSON_Raw) {
        buffer_append_text(out, json->valuestring);
    } else {
        buffer_append_text(out, json->type == cJSON_True ? "true" : json->type == cJSON_False ? "false" : "null");
    }
}
