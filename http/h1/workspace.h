/* Scratch space that the streams of one server or client share, since only one of them is worked on at a time. */
#pragma once

#include "http/h1/body.h"
#include "net/connection.h"

struct h1_workspace {
    struct h1_head parsed;
    struct buffer spare; /* for h1_parse_response */
    struct h1_body_scratch body;
    struct buffer before, after; /* the data of the part that is being sent */
};

struct h1_workspace *h1_workspace_new(void);
void h1_workspace_free(struct h1_workspace *workspace);
/* Sends what the caller has put in `before`, and then the part's data, trailers and end. Leaves `before` empty. */
void h1_workspace_send(struct h1_workspace *workspace, struct connection *connection, enum h1_framing framing,
                       const struct http_part *part);
