/*
 * Moves one request and its answer between two streams, in both directions at once.
 *
 * Each side is read only while the other is writable, so no more than a read or two is ever buffered. The request is
 * kept for another try until the answer begins, or until it outgrows RELAY_REPLAY_LIMIT. The streams stay their
 * owner's, and the relay has no callbacks: the owner advances it after each event on either.
 */
#pragma once

#include "gateway/proxy/context.h"
#include "gateway/proxy/forward.h"
#include "http/grpc.h"

#define RELAY_REPLAY_LIMIT ((size_t)64 * 1024)

struct relay;

struct relay_state {
    bool idempotent;
    bool wants_websocket;
    bool grpc;
    instant deadline; /* monotonic; of a gRPC call, or NEVER */
    bool fits_replay; /* the whole request is certain to be kept */
    bool replayable;  /* all of the request so far is kept */
    bool request_ended;
    bool awaits_continue;
    bool client_paused;
    instant sent_at; /* monotonic; when the request was last begun on an instance */

    /* Once the final head of the answer has passed. */
    instant answered_at;
    instant kept_up_since; /* the client has taken the answer as fast as it came */
    int status;
    bool open_ended; /* the answer has no length */
    bool event_stream, websocket;
    bool instance_sent_close; /* the WebSocket's close frame */
    instant closing_at;       /* when the gateway began to end the WebSocket, or 0 */
};

/* Takes over the forwarded head, and reads as much of the body as is there. NULL if that has made the client's stream
 * fail. */
struct relay *relay_new(const struct proxy_context *context, struct http_stream *client, struct http_head *request);
void relay_free(struct relay *relay);
/* It stays current for as long as the relay lives. */
const struct relay_state *relay_state(const struct relay *relay);

/* Sends the request as far as it has arrived, on a stream that is open. It must be replayable. */
void relay_send(struct relay *relay, struct http_stream *instance, struct stamp stamp);

enum relay_result {
    RELAY_WAITING,
    RELAY_FINISHED,
    RELAY_CLIENT_FAILED,   /* its stream says why */
    RELAY_INSTANCE_FAILED, /* likewise */
    RELAY_UNASKED_UPGRADE,
};

/* Moves what can move. The stamp is needed only until the answer has begun. */
enum relay_result relay_advance(struct relay *relay, struct http_stream *instance, struct stamp stamp);
/* Tells the client to send its body, in place of an instance that does not. */
void relay_continue(struct relay *relay);
/* Ends a gRPC answer that has begun, and that the instance has not ended, with a status. Does nothing to any other. */
void relay_end_call(struct relay *relay, enum grpc_code code, const char *message);
/* Begins to end a WebSocket with close frames. From then on, relay_advance finishes when there is nothing left to wait
 * for. */
void relay_close_websocket(struct relay *relay, struct http_stream *instance);
