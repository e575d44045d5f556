/* The API's conventions, as pure functions: where a request goes, and what an answer means. */
#pragma once

#include "kube/client.h"

/* Appends the path and the query. */
void protocol_target(struct buffer *out, const struct kube_request *request);
const char *protocol_method(enum kube_verb verb);
const char *protocol_accept(const struct kube_request *request);
/* NULL without a body. */
const char *protocol_content_type(const struct kube_request *request);
/* The outcome of an answer whose body may or may not be a Status. Unless it is KUBE_OK, sets `message`. */
enum kube_outcome protocol_outcome(int status, struct slice body, struct error *message);
/* Whether the server is away: nothing answered, or only a load balancer in front of it. */
bool protocol_server_is_away(const struct kube_response *response);
/* A webhook may deny with any code, so only the message tells. */
bool protocol_is_webhook_denial(const char *message);
