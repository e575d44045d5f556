/*
 * The head of an HTTP/1.x message: its first line and its fields. Pure.
 *
 * A head is parsed once all of it is there, so its slices point into the caller's input. Whatever two parsers could
 * read in two ways is refused, also where llhttp would let it pass.
 */
#pragma once

#include "gateway/refusal.h"
#include "gateway/syntax.h"

#define HEAD_MAX_SIZE ((size_t)64 * 1024)
#define HEAD_MAX_FIELDS 1024

enum field_kind {
    FIELD_OTHER,
    FIELD_HOP, /* for this connection only, by its name or because Connection lists it */
    FIELD_BERTH,
    FIELD_AUTHORIZATION,
    FIELD_CONNECTION,
    FIELD_CONTENT_LENGTH,
    FIELD_CONTENT_TYPE,
    FIELD_COOKIE,
    FIELD_DATE,
    FIELD_EXPECT,
    FIELD_FORWARDED_FOR,
    FIELD_FORWARDED_PROTO,
    FIELD_FORWARDED_PLACE, /* X-Forwarded-Host and X-Forwarded-Prefix */
    FIELD_HOST,
    FIELD_TE,
    FIELD_TRANSFER_ENCODING,
    FIELD_UPGRADE,
};

struct field {
    struct slice name, value;
    enum field_kind kind;
};

enum framing { FRAMING_NONE, FRAMING_LENGTH, FRAMING_CHUNKED, FRAMING_UNTIL_CLOSE };

struct head {
    size_t size; /* in the input */
    struct slice method;
    struct slice host;        /* from the target if that names one; with any port; empty only in HTTP/1.0 */
    struct slice path, query; /* the path may be empty; the query includes its "?" */
    int status;
    struct slice phrase;
    enum framing framing; /* as declared: an answer to HEAD has no body all the same */
    uint64_t content_length;
    bool old; /* HTTP/1.0 */
    bool keep_alive, websocket, expects_continue, takes_trailers, idempotent, event_stream;
    size_t field_count;
    struct field fields[HEAD_MAX_FIELDS];
};

enum head_result { HEAD_INCOMPLETE, HEAD_COMPLETE, HEAD_REFUSED };

/* `*scanned` starts at 0 and is kept between calls on a growing input, so that no line is looked at twice. */
enum head_result head_parse_request(struct slice input, size_t *scanned, struct head *head, struct refusal *refusal);
/* Lines may end in a bare LF, as those of CGI scripts do; such a head is copied to `spare` and points there. */
enum head_result head_parse_response(struct slice input, size_t *scanned, struct buffer *spare, struct head *head,
                                     struct refusal *refusal);
/* Ignores case, and reads "_" as "-" as CGI and its heirs do. */
bool field_names_alike(struct slice a, struct slice b);
/* A known name that is spelt with "_" is FIELD_HOP, so that it cannot get past in place of the real one. */
enum field_kind field_kind_of(struct slice name);
