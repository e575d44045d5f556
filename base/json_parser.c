/* A recursive descent that takes what cJSON takes, but for a `\u` without four hexadecimal digits. */
#include "base/json_parser.h"

#include "base/json_arena.h"
#include "base/text.h"

#include <limits.h>
#include <math.h>
#include <openssl/crypto.h>
#include <string.h>

/* An integer of this many digits is exact in a double. */
#define EXACT_DIGITS 15

struct parser {
    const char *at, *end;
    int depth;
};

static void skip_space(struct parser *parser)
{
    while (parser->at < parser->end && (unsigned char)*parser->at <= ' ')
        parser->at++;
}

static bool take_byte(struct parser *parser, char byte)
{
    skip_space(parser);
    bool found = parser->at < parser->end && *parser->at == byte;
    parser->at += found;
    return found;
}

static bool take_word(struct parser *parser, const char *word)
{
    size_t length = strlen(word);
    bool found = (size_t)(parser->end - parser->at) >= length && memcmp(parser->at, word, length) == 0;
    parser->at += found ? length : 0;
    return found;
}

/* The four digits after a `\u`, or -1. */
static int take_code_unit(struct parser *parser)
{
    int unit = 0;
    for (int i = 0; i < 4; i++) {
        int digit = parser->at < parser->end ? OPENSSL_hexchar2int((unsigned char)*parser->at++) : -1;
        if (digit < 0)
            return -1;
        unit = unit << 4 | digit;
    }
    return unit;
}

static int take_code_point(struct parser *parser)
{
    int high = take_code_unit(parser);
    if (high < 0xd800 || high > 0xdfff)
        return high;
    int low = high < 0xdc00 && take_word(parser, "\\u") ? take_code_unit(parser) : -1;
    return low >= 0xdc00 && low <= 0xdfff ? 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)) : -1;
}

/* Zero takes two bytes, which gives JSON_STORED_NUL. */
static char *put_utf8(char *out, int point)
{
    static const int leads[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (point == 0 || point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[following] | point >> 6 * following);
    while (following--)
        *out++ = (char)(0x80 | (point >> 6 * following & 0x3f));
    return out;
}

/* Reads the inside of a string, in which every backslash has a byte after it. The result is never longer. */
static bool unescape(struct parser inside, char *out)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    while (inside.at < inside.end) {
        char byte = *inside.at++;
        if (byte != '\\') {
            *out++ = byte;
            continue;
        }
        byte = *inside.at++;
        const char *letter = memchr(letters, byte, sizeof letters - 1);
        int point = letter ? meanings[letter - letters] : byte == 'u' ? take_code_point(&inside) : -1;
        if (point < 0)
            return false;
        out = put_utf8(out, point);
    }
    *out = '\0';
    return true;
}

/* The opening quote has been taken. `*text` may be set after a failure too. */
static bool parse_string(struct parser *parser, char **text)
{
    const char *start = parser->at;
    const char *stop = json_string_stop(start, parser->end);
    bool plain = true;
    for (; parser->end - stop >= 2 && *stop == '\\'; plain = false)
        stop = json_string_stop(stop + 2, parser->end);
    if (stop == parser->end || *stop != '"')
        return false;
    size_t length = (size_t)(stop - start);
    parser->at = stop + 1;
    *text = json_arena_allocate(length + 1);
    if (!plain)
        return unescape((struct parser){start, stop}, *text);
    *(char *)mempcpy(*text, start, length) = '\0';
    return true;
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

/* Takes as much as strtod does of the bytes up to `stop`. */
static double take_any_number(struct parser *parser, const char *stop)
{
    AUTO_FREE char *digits = text_from_slice((struct slice){parser->at, (size_t)(stop - parser->at)});
    char *rest;
    double number = strtod(digits, &rest);
    parser->at += rest - digits;
    return number;
}

static bool parse_number(struct parser *parser, cJSON *node)
{
    const char *start = parser->at, *stop = start;
    double number = 0;
    bool natural = true;
    for (; stop < parser->end && (is_digit(*stop) || (*stop && strchr("+-.eE", *stop))); stop++) {
        natural &= is_digit(*stop);
        number = number * 10 + (*stop - '0');
    }
    if (natural && stop - start <= EXACT_DIGITS)
        parser->at = stop;
    else
        number = take_any_number(parser, stop);
    node->type = fabs(number) >= JSON_INEXACT_FROM ? cJSON_Raw : cJSON_Number;
    node->valuedouble = number;
    node->valueint = (int)MAX(INT_MIN, MIN(number, INT_MAX));
    if (node->type == cJSON_Raw)
        node->valuestring = text_from_slice((struct slice){start, (size_t)(parser->at - start)});
    return parser->at > start;
}

static cJSON *node_new(void)
{
    cJSON *node = json_arena_allocate(sizeof *node);
    *node = (cJSON){0};
    return node;
}

/* A member's name and its colon. */
static bool parse_name(struct parser *parser, cJSON *node)
{
    return take_byte(parser, '"') && parse_string(parser, &node->string) && take_byte(parser, ':');
}

static bool parse_value(struct parser *parser, cJSON *node);

static bool parse_children(struct parser *parser, cJSON *parent, int type, char closer)
{
    parent->type = type;
    if (++parser->depth > CJSON_NESTING_LIMIT)
        return false;
    for (cJSON *last = NULL; !take_byte(parser, closer);) {
        if (last && !take_byte(parser, ','))
            return false;
        cJSON *child = node_new();
        child->prev = last;
        *(last ? &last->next : &parent->child) = child;
        parent->child->prev = last = child; /* where cJSON keeps the end of a list */
        if ((type == cJSON_Object && !parse_name(parser, child)) || !parse_value(parser, child))
            return false;
    }
    parser->depth--;
    return true;
}

/* After a failure the node holds whatever was built. */
static bool parse_value(struct parser *parser, cJSON *node)
{
    if (take_byte(parser, '"')) {
        node->type = cJSON_String;
        return parse_string(parser, &node->valuestring);
    }
    if (take_byte(parser, '{'))
        return parse_children(parser, node, cJSON_Object, '}');
    if (take_byte(parser, '['))
        return parse_children(parser, node, cJSON_Array, ']');
    if (parser->at < parser->end && (*parser->at == '-' || is_digit(*parser->at)))
        return parse_number(parser, node);
    node->type = take_word(parser, "true")    ? cJSON_True
                 : take_word(parser, "false") ? cJSON_False
                 : take_word(parser, "null")  ? cJSON_NULL
                                              : cJSON_Invalid;
    node->valueint = node->type == cJSON_True;
    return node->type != cJSON_Invalid;
}

/* Goes into an object, up to the value of its first member of this name. */
static bool enter_member(struct parser *parser, const char *name)
{
    for (bool more = take_byte(parser, '{'); more;) {
        cJSON *member = node_new();
        bool named = parse_name(parser, member);
        bool found = named && strcmp(member->string, name) == 0;
        more = named && !found && parse_value(parser, member) && take_byte(parser, ',');
        cJSON_Delete(member);
        if (found)
            return true;
    }
    return false;
}

static bool only_space_is_left(const struct parser *parser)
{
    for (const char *at = parser->at; at < parser->end; at++) {
        if (!*at || !strchr(" \t\r\n", *at))
            return false;
    }
    return true;
}

cJSON *json_parser_run(struct slice text, const char *const *names)
{
    if (!text.length)
        return NULL;
    struct parser parser = {text.data, text.data + text.length};
    take_word(&parser, "\xef\xbb\xbf"); /* a byte order mark */
    for (const char *const *name = names; name && *name; name++) {
        if (!enter_member(&parser, *name))
            return NULL;
    }
    cJSON *json = node_new();
    if (parse_value(&parser, json) && (names || only_space_is_left(&parser)))
        return json;
    cJSON_Delete(json);
    return NULL;
}
