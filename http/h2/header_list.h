/* A head as the list of fields that nghttp2 takes. It puts the names in lower case itself. Pure. */
#pragma once

#include "base/buffer.h"
#include "http/message.h"

#include <nghttp2/nghttp2.h>

/* It starts zeroed. Each use overwrites the last, and borrows from its head. */
struct h2_header_list {
    nghttp2_nv *fields;
    size_t count, capacity;
    struct buffer target;
    char status[4], length[20];
};

void h2_header_list_of_request(struct h2_header_list *list, const struct http_head *request);
/* `date` is used if a final response has none. */
void h2_header_list_of_response(struct h2_header_list *list, const struct http_head *response, struct slice date);
void h2_header_list_of_trailers(struct h2_header_list *list, const struct http_head *trailers);
void h2_header_list_free(struct h2_header_list *list);
