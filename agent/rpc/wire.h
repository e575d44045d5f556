/* The Connect protocol's spellings: error codes, frames, and what a request's head says. Nothing here does I/O. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "http/message.h"

#define RPC_MAX_MESSAGE_SIZE ((size_t)2 * 1024 * 1024)
/* Of a message. A parsed value takes many times the memory of its text. */
#define RPC_MAX_VALUES 4096
#define RPC_FRAME_HEAD_SIZE 5
#define RPC_FLAG_COMPRESSED 1
#define RPC_FLAG_END 2

/* Clients take "unavailable" for a sandbox that has ended, so the agent never says that. */
enum rpc_code {
    RPC_OK,
    RPC_INVALID_ARGUMENT,
    RPC_DEADLINE_EXCEEDED,
    RPC_NOT_FOUND,
    RPC_ALREADY_EXISTS,
    RPC_PERMISSION_DENIED,
    RPC_RESOURCE_EXHAUSTED,
    RPC_FAILED_PRECONDITION,
    RPC_UNIMPLEMENTED,
    RPC_INTERNAL,
    RPC_UNAUTHENTICATED,
};

int rpc_code_status(enum rpc_code code);
/* {"code": ..., "message": ...}, for the caller. */
cJSON *rpc_error_json(enum rpc_code code, const char *message);

/* The user that `Authorization: Basic` names, for the caller to free. `*name` is NULL if the request names none. */
bool rpc_read_user(const struct http_head *request, char **name, struct error *error);

struct rpc_head {
    duration timeout, keepalive; /* 0 for none */
};

/* Whether the content type is JSON, in frames or plain. */
bool rpc_is_json(const struct http_head *request, bool framed);
enum rpc_code rpc_read_head(const struct http_head *request, struct rpc_head *head, struct error *error);

void rpc_append_frame_head(struct buffer *out, uint8_t flags, size_t length);
/* Takes the first message off `*input`. `message->data` stays NULL if it has not arrived in full. */
enum rpc_code rpc_take_frame(struct slice *input, struct slice *message, struct error *error);
/* A JSON object for the caller, or NULL. */
cJSON *rpc_parse_message(struct slice text, struct error *error);
/* Appends a field of the type `bytes`: base64 in either alphabet, with or without padding. */
bool rpc_read_bytes(const cJSON *json, struct buffer *out);
/* A field of the type `uint32`: a number or a string of digits, and 0 if it is missing. */
bool rpc_read_uint32(const cJSON *json, uint32_t *result);
