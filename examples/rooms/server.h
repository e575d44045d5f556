/* A small HTTP server with a thread per connection, so that the app reads from top to bottom. */
#pragma once

#include "base/buffer.h"
#include "base/time.h"

#define HEADER_LIMIT 100

struct request {
    int socket;
    const char *method;
    struct buffer path, query, body;
    struct header {
        struct buffer name, value;
    } headers[HEADER_LIMIT];
    size_t header_count;
    char *key; /* Berth-Key, decoded; or NULL */
    bool last; /* on its connection */

    int64_t id;                 /* pairs the lines of the journal */
    const char *refusal, *note; /* for the journal */
};

typedef void request_handler(struct request *request);

/* Serves in the background. Exits the process if the port is taken. */
void server_start(int port, request_handler *handler);

/* "" if it is missing. */
const char *request_header(const struct request *request, const char *name);
int64_t request_number(const struct request *request, const char *header);
/* Whether it is `METHOD /path`. */
bool request_is(const struct request *request, const char *method, const char *path);
/* Sleeps, and returns false as soon as the caller has gone. */
bool request_wait(const struct request *request, duration length);

/* Each of these ends the request, and writes its end to the journal before the caller can see it. */
void respond(struct request *request, int status, const char *text);
/* `headers` are whole lines. */
void respond_with(struct request *request, int status, const char *headers, struct slice body);
/* `count` copies of `chunk`, `pause` apart. */
void respond_in_chunks(struct request *request, struct slice chunk, int64_t count, duration pause);
void respond_not_at_all(struct request *request);

bool send_all(int socket, struct slice bytes);
/* The decoded value of `name` in `a=1&b=2`, for the caller to free; or NULL. */
char *query_text(const char *query, const char *name);
int64_t query_number(const char *query, const char *name, int64_t fallback);
