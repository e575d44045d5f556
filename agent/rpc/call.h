/*
 * Connect calls in JSON, as a server.
 *
 * A method's handler gets the call once its request has arrived. It ends the call with rpc_answer or rpc_fail, which
 * free it. Whoever keeps it for later sets an owner. Callbacks run from the loop, never from inside the functions on a
 * call.
 */
#pragma once

#include "agent/rpc/wire.h"
#include "base/process.h"
#include "http/stream.h"

/* What all calls together may hold of their requests. Beyond it, one that holds more than RPC_SMALL_SIZE is refused. */
#define RPC_BUDGET ((size_t)3 * 1024 * 1024)
#define RPC_SMALL_SIZE ((size_t)2 * 1024)
/* For a request to arrive, unless it is a stream. */
#define RPC_REQUEST_TIMEOUT MINUTE

struct rpc_server;
struct rpc_call;

enum rpc_kind {
    RPC_UNARY,
    RPC_SERVER_STREAM,
    RPC_CLIENT_STREAM, /* the handler runs for the first message, again after each rpc_next, and with NULL at the end */
};

struct rpc_method {
    const char *path; /* such as "/process.Process/List" */
    enum rpc_kind kind;
    /* The request is an object, and is valid until the handler returns. */
    void (*handle)(void *context, struct rpc_call *call, const cJSON *request);
    /* Or NULL. A message that is sent when the stream has been silent for the client's Keepalive-Ping-Interval. */
    const char *keepalive;
};

struct rpc_server *rpc_server_new(struct process *process);
/* Ends the calls that are left, and tells their owners. */
void rpc_server_free(struct rpc_server *server);
/* The methods are borrowed. */
void rpc_server_add(struct rpc_server *server, const struct rpc_method *methods, size_t count, void *context);
/* Takes the stream, unless no method has the request's path. */
bool rpc_server_handle(struct rpc_server *server, struct http_stream *stream, const struct http_head *request);

struct rpc_owner {
    /* The client has gone, or its Connect-Timeout-Ms has passed. The call is over, and must not be used. */
    void (*cancelled)(void *context);
    /* Or NULL. The stream is writable, and may not have been before. It may end the call. */
    void (*writable)(void *context);
    void *context;
};

void rpc_set_owner(struct rpc_call *call, struct rpc_owner owner);
/* A number that a client stream's handler keeps between messages. It is 0 at first. */
void rpc_set_mark(struct rpc_call *call, int64_t mark);
int64_t rpc_mark(const struct rpc_call *call);
/* For user_find: NULL if the request names no user. */
const char *rpc_user(const struct rpc_call *call);
/* The value of AGENT_FIELD_VARIABLES, or NULL. */
const char *rpc_variables(const struct rpc_call *call);
/* What is left of the client's timeout, or NEVER. */
duration rpc_time_left(const struct rpc_call *call);
/* Counts bytes that the owner keeps for the call, in place of an earlier count. False if there is no room. */
bool rpc_hold(struct rpc_call *call, size_t bytes);
/* Asks for a client stream's next message. */
void rpc_next(struct rpc_call *call);

/* Sends the answer, or a server stream's last message, and ends the call. NULL is the empty message. */
void rpc_answer(struct rpc_call *call, const cJSON *message);
/* A unary call's answer as JSON text, whole or in pieces. The last ends the call. A failure after the first cuts it
 * off. */
void rpc_answer_text(struct rpc_call *call, struct slice json, bool last);
PRINTF_LIKE(3) void rpc_fail(struct rpc_call *call, enum rpc_code code, const char *format, ...);
/* Fails the call because rpc_hold found no room. */
void rpc_fail_for_room(struct rpc_call *call);

/* A server stream's messages. What cannot leave at once is queued, so send nothing big unless it is writable. */
void rpc_send_text(struct rpc_call *call, struct slice json);
bool rpc_writable(const struct rpc_call *call);
