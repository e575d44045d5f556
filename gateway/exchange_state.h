/*
 * The inside of an exchange, shared by exchange.c, which finds it an instance, relay.c, which moves its bytes, and
 * exchange_deadline.c.
 */
#pragma once

#include "gateway/access_log.h"
#include "gateway/exchange.h"
#include "gateway/ticket.h"
#include "gateway/websocket.h"

/* An answer without a length that goes on for longer than this is a stream. */
#define STREAM_AFTER SECOND

struct exchange {
    struct client *client;
    struct ticket ticket;
    struct upstream *upstream; /* NULL while it is held */
    struct access_entry *access;
    struct recipient recipient;
    struct outcome outcome;

    struct buffer replay; /* the head without its stamp and its end, then the body so far */
    size_t head_length;
    struct body request_body, response_body;
    size_t scanned;                                            /* of the response's head */
    uint64_t sent_before;                                      /* on the upstream, by earlier requests */
    instant dialed_at, sent_at, answered_at, client_closed_at; /* monotonic; 0 until it happens */
    instant kept_up_since;                                     /* the client has taken the answer as fast as it came */
    instant closing_at;                                        /* when the gateway began to end the socket, or 0 */
    struct websocket socket;

    bool idempotent, websocket;
    bool repeatable; /* it is idempotent, and certain to fit `replay` */
    bool awaits_continue, continued;
    bool connecting;
    bool heard;          /* the instance has sent something */
    bool needs_new;      /* a kept connection has failed it */
    bool upstream_keeps; /* the instance takes another request on this connection */
    bool open_ended;     /* the answer has no length */
    bool tunnel;
    char key[];
};

enum limit {
    LIMIT_NONE,
    LIMIT_HOLD,
    LIMIT_CONNECT,
    LIMIT_CONTINUE,
    LIMIT_BODY,
    LIMIT_ANSWER,
    LIMIT_STREAM,
    LIMIT_ABANDONED,
    LIMIT_LAST_BYTES,
    LIMIT_CLOSE,
};

struct deadline {
    enum limit limit;
    instant at;
};

struct deadline exchange_next_deadline(const struct exchange *exchange);

enum relay_result { RELAY_WAITING, RELAY_FINISHED, RELAY_BAD_REQUEST, RELAY_BAD_ANSWER, RELAY_BROKE_OFF };

/* Sends the request as far as it has arrived. */
void relay_begin(struct exchange *exchange);
/* `fault` says what was bad. */
enum relay_result relay_advance(struct exchange *exchange, struct refusal *fault);
/* Tells the client to send its body, in place of an instance that does not. */
void relay_continue(struct exchange *exchange);
