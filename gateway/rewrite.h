/* Writes a parsed head afresh for the next hop. Pure. Neither function writes the empty line that ends a head. */
#pragma once

#include "gateway/body.h"
#include "gateway/route.h"

struct request_origin {
    const char *client_ip;
    const char *subject; /* NULL if the token names none */
    bool token_auth;
};

void rewrite_request(struct buffer *out, const struct head *request, const struct route *route,
                     const struct request_origin *origin);

/* What a response's form depends on. */
struct recipient {
    bool old;        /* speaks HTTP/1.0 */
    bool head_only;  /* asked with HEAD */
    bool keep_alive; /* its connection can take another request */
};

struct recipient recipient_of(const struct head *request);

/* Returns how to relay the body, and clears `keep_alive` if only closing can end it. `date` is a whole header line. */
struct body rewrite_response(struct buffer *out, const struct head *response, struct recipient *recipient,
                             const char *date);
/* The Connection line that tells the recipient what becomes of its connection; may be empty. */
const char *rewrite_connection_field(const struct recipient *recipient);
