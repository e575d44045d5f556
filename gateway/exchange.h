/*
 * One request and its answer, from the ticket to the last byte, in both directions at once.
 *
 * Each side is read only while the other has no output waiting, so no more than a read or two is ever buffered. The
 * request is kept for another try until the answer begins, or until it outgrows EXCHANGE_REPLAY_LIMIT.
 */
#pragma once

#include "gateway/client.h"

#define EXCHANGE_REPLAY_LIMIT ((size_t)64 * 1024)

struct site;

/* Takes the request, and as much of its body as is there, off the client's input, and sets `client->exchange`. */
bool exchange_begin(struct client *client, struct site *site, const struct head *request, const struct route *route,
                    const struct request_origin *origin, struct refusal *refusal);
/* Returns whether it has ended, and is freed. */
bool exchange_advance(struct exchange *exchange);
/* Monotonic, or NEVER. Once it has passed, call exchange_expire, which may end the exchange. */
instant exchange_deadline(const struct exchange *exchange);
void exchange_expire(struct exchange *exchange);
/* How many bytes of the request it holds. */
size_t exchange_kept(const struct exchange *exchange);
/* If it is a WebSocket, begins to end it with close frames, which takes exchange_advance and at most a second. */
bool exchange_close_socket(struct exchange *exchange);
/* Ends it with the refusal, or with a cut if its answer has begun. */
void exchange_interrupt(struct exchange *exchange, const struct refusal *refusal);
/* The client is being closed. */
void exchange_abort(struct exchange *exchange);
