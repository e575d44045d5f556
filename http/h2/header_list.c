#include "http/h2/header_list.h"

/* Four pseudo-fields, Content-Length, TE and Expect. */
#define ADDED_FIELDS 7

static void begin(struct h2_header_list *list, const struct http_head *head)
{
    list->count = 0;
    if (list->capacity < head->field_count + ADDED_FIELDS) {
        list->capacity = head->field_count + ADDED_FIELDS;
        list->fields = memory_resize(list->fields, list->capacity * sizeof *list->fields);
    }
}

static void add(struct h2_header_list *list, struct slice name, struct slice value)
{
    list->fields[list->count++] = (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length};
}

static void add_field(struct h2_header_list *list, const struct http_field *field)
{
    if (!http_field_is_hop_by_hop(field))
        add(list, field->name, slice_trim(field->value));
}

static void add_length(struct h2_header_list *list, uint64_t length)
{
    add(list, SLICE("content-length"), slice_from_number(list->length, sizeof list->length, length, 10));
}

void h2_header_list_of_request(struct h2_header_list *list, const struct http_head *request)
{
    begin(list, request);
    list->target.length = 0;
    buffer_append_slice(&list->target, request->path.length ? request->path : SLICE("/"));
    buffer_append_slice(&list->target, request->query);
    add(list, SLICE(":method"), request->method);
    add(list, SLICE(":scheme"), SLICE("http"));
    add(list, SLICE(":authority"), request->authority);
    add(list, SLICE(":path"), buffer_slice(&list->target));
    http_for_each_field(field, request) {
        if (field->kind != HTTP_FIELD_HOST && field->kind != HTTP_FIELD_EXPECT)
            add_field(list, field);
    }
    if (request->has_length)
        add_length(list, request->length);
    if (request->accepts_trailers)
        add(list, SLICE("te"), SLICE("trailers"));
    if (request->expects_continue)
        add(list, SLICE("expect"), SLICE("100-continue"));
}

void h2_header_list_of_response(struct h2_header_list *list, const struct http_head *response, struct slice date)
{
    begin(list, response);
    add(list, SLICE(":status"), slice_from_number(list->status, sizeof list->status, (uint64_t)response->status, 10));
    bool dated = false;
    http_for_each_field(field, response) {
        dated |= field->kind == HTTP_FIELD_DATE;
        add_field(list, field);
    }
    if (http_is_interim(response))
        return;
    if (!dated)
        add(list, SLICE("date"), date);
    if (response->has_length && response->status != 204)
        add_length(list, response->length);
}

void h2_header_list_of_trailers(struct h2_header_list *list, const struct http_head *trailers)
{
    begin(list, trailers);
    http_for_each_field(field, trailers)
        add_field(list, field);
}

void h2_header_list_free(struct h2_header_list *list)
{
    free(list->fields);
    buffer_free(&list->target);
}
