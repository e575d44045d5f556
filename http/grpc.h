/* What gRPC adds to HTTP, as far as a proxy has to know it. Pure. */
#pragma once

#include "base/buffer.h"
#include "base/time.h"
#include "http/message.h"

enum grpc_code {
    GRPC_CANCELLED = 1,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

#define GRPC_TIMEOUT_SIZE 10

/* Whether it has gRPC's content type. gRPC-Web is another protocol. */
bool grpc_is_message(const struct http_head *head);
/* The code with the meaning of an HTTP error's status. */
enum grpc_code grpc_code_of_status(int status);
/* Adds grpc-status and grpc-message to a head that has room for them. They point into `text`, which must be empty. */
void grpc_add_status(struct http_head *head, enum grpc_code code, const char *message, struct buffer *text);

/* Reads the value of grpc-timeout, and rounds it up to a millisecond. */
bool grpc_parse_timeout(struct slice text, duration *timeout);
/* Rounds up where the format's eight digits call for it. */
struct slice grpc_format_timeout(char room[GRPC_TIMEOUT_SIZE], duration timeout);
