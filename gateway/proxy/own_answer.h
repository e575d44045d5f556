/* The answers that the gateway gives itself. Each writes a whole response, and leaves the stream for the caller to
 * close. */
#pragma once

#include "gateway/routing/pool_metrics.h"
#include "http/grpc.h"
#include "http/stream.h"

#define OWN_ANSWER_MORE_FIELDS 2

/* Writes a refusal in the form that a client reads. */
typedef struct request_outcome refusal_writer(struct http_stream *stream, const struct refusal *refusal);

/* In JSON, or as a status if the request is a gRPC call. The outcome has the refusal's HTTP status either way. */
refusal_writer own_answer_refuse;
/* In JSON, with this status. Takes over `code`, which is the sandbox API's word or number for it; or NULL. */
struct request_outcome own_answer_refuse_with(struct http_stream *stream, const struct refusal *refusal, int status,
                                              cJSON *code);
/* With NULL for the JSON, the answer has no body and no fields. */
void own_answer_json(struct http_stream *stream, int status, const cJSON *json, const struct http_field *more,
                     size_t more_count);
/* Ends a gRPC call that has had no answer. `reason` may be NULL. */
void own_answer_grpc(struct http_stream *stream, enum grpc_code code, const char *reason, const char *message);
/* For /readyz. */
void own_answer_readiness(struct http_stream *stream, bool ready);
/* The refusal for a client's stream that has failed. */
void refusal_of_failure(struct refusal *refusal, const struct http_stream_status *status);
int refusal_status(enum refusal_reason reason);
