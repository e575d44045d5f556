/* The answers that the gateway gives itself. Each writes a whole response, and leaves the stream for the caller to
 * close. */
#pragma once

#include "gateway/routing/pool_metrics.h"
#include "http/stream.h"

struct request_outcome own_answer_refuse(struct http_stream *stream, const struct refusal *refusal);
/* For /readyz. */
void own_answer_readiness(struct http_stream *stream, bool ready);
/* The refusal for a client's stream that has failed. */
void refusal_of_failure(struct refusal *refusal, const struct http_stream_status *status);
int refusal_status(enum refusal_reason reason);
