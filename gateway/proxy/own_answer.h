/* The answers that the gateway gives itself. Each writes a whole response, and leaves the stream for the caller to
 * close. */
#pragma once

#include "gateway/routing/pool_metrics.h"
#include "http/grpc.h"
#include "http/stream.h"

/* In JSON, or as a status if the request is a gRPC call. The outcome has the refusal's HTTP status either way. */
struct request_outcome own_answer_refuse(struct http_stream *stream, const struct refusal *refusal);
/* Ends a gRPC call that has had no answer. `reason` may be NULL. */
void own_answer_grpc(struct http_stream *stream, enum grpc_code code, const char *reason, const char *message);
/* For /readyz. */
void own_answer_readiness(struct http_stream *stream, bool ready);
/* The refusal for a client's stream that has failed. */
void refusal_of_failure(struct refusal *refusal, const struct http_stream_status *status);
int refusal_status(enum refusal_reason reason);
