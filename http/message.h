/* An HTTP message, apart from any version's way of writing it. Everything here is borrowed unless it says otherwise. */
#pragma once

#include "base/slice.h"

#define HTTP_MAX_HEAD_SIZE ((size_t)64 * 1024)
#define HTTP_MAX_FIELDS 1024

enum http_field_kind {
    HTTP_FIELD_OTHER,
    HTTP_FIELD_AUTHORIZATION,
    HTTP_FIELD_BERTH,
    HTTP_FIELD_CONTENT_TYPE,
    HTTP_FIELD_COOKIE,
    HTTP_FIELD_DATE,
    HTTP_FIELD_EXPECT,
    HTTP_FIELD_FORWARDED_FOR,
    HTTP_FIELD_FORWARDED_PROTO,
    HTTP_FIELD_FORWARDED_PLACE, /* X-Forwarded-Host and X-Forwarded-Prefix */
    HTTP_FIELD_HOST,
    /* These describe one connection. A stream never writes them out, and says what they said in its own way. */
    HTTP_FIELD_HOP, /* by its name, or because Connection lists it */
    HTTP_FIELD_CONNECTION,
    HTTP_FIELD_CONTENT_LENGTH,
    HTTP_FIELD_TE,
    HTTP_FIELD_TRANSFER_ENCODING,
    HTTP_FIELD_UPGRADE,
};

struct http_field {
    struct slice name, value;
    enum http_field_kind kind;
};

enum http_version { HTTP_VERSION_1_1, HTTP_VERSION_1_0, HTTP_VERSION_2 };

/* The head of a request or of a response. Trailers are a head with nothing but fields. */
struct http_head {
    struct slice method;
    struct slice authority;   /* with any port; empty if an HTTP/1.0 client named none */
    struct slice path, query; /* the path may be empty; the query includes its "?" */
    int status;
    struct slice reason;
    enum http_version version; /* that it arrived in */
    uint64_t length;           /* of the body, as declared: the answer to HEAD has none all the same */
    bool has_length;
    bool has_body;  /* of a request: data follows the head */
    bool websocket; /* it asks for one, or agrees to it */
    bool expects_continue, accepts_trailers;
    struct http_field *fields;
    size_t field_count;
};

#define http_for_each_field(field, head) \
    for (const struct http_field *(field) = (head)->fields; (field) < (head)->fields + (head)->field_count; (field)++)

/* Such as "1.1". */
struct slice http_version_number(enum http_version version);

/* The memory that a copy of it takes. */
size_t http_head_size(const struct http_head *head);
/* One allocation, for the caller to free, with room for `spare_fields` more fields. */
struct http_head *http_head_copy(const struct http_head *head, size_t spare_fields);
/* The value of the first field of this name, or an empty slice with NULL data. */
struct slice http_head_find(const struct http_head *head, struct slice name);

/* The head must have room. The field's kind is HTTP_FIELD_OTHER, so it is written out as it is. */
static inline void http_head_add(struct http_head *head, struct slice name, struct slice value)
{
    head->fields[head->field_count++] = (struct http_field){name, value};
}

static inline bool http_field_is_hop_by_hop(const struct http_field *field)
{
    return field->kind >= HTTP_FIELD_HOP;
}

/* A response that another one follows. */
static inline bool http_is_interim(const struct http_head *response)
{
    return response->status < 200 && response->status != 101;
}

bool http_is_idempotent(const struct http_head *request);
bool http_is_event_stream(const struct http_head *response);

/* Ignores case, and reads "_" as "-" as CGI and its heirs do. */
bool http_names_alike(struct slice a, struct slice b);
/* A known name that is spelt with "_" is HTTP_FIELD_HOP, so that it cannot get past in place of the real one. */
enum http_field_kind http_field_kind_of(struct slice name);
bool http_is_token(struct slice text);
/* Whether it is free of control characters other than tab. */
bool http_is_text(struct slice text);
/* Whether it has only the characters of a name or an address, with any port. */
bool http_is_host(struct slice host);
/* Sets the request's path and query. False if the target holds a character that must be percent-encoded. */
bool http_split_target(struct http_head *request, struct slice target);
/* Whether a comma-separated list holds `token`, in any case. */
bool http_list_has(struct slice list, struct slice token);
