/*
 * An admitted request, from then to the last byte of its answer. It asks routing for an instance, opens a stream to it,
 * has a relay move the bytes, repeats the request when that is safe, and keeps the time limits.
 *
 * An exchange runs by itself, and frees itself when it ends.
 */
#pragma once

#include "base/list.h"
#include "gateway/proxy/access_log.h"
#include "gateway/proxy/own_answer.h"
#include "gateway/proxy/relay.h"
#include "gateway/routing/pool_route.h"

/* Who answers in the instance. The last two are in a sandbox's, and need its credential. */
enum exchange_target { TARGET_APP, TARGET_APP_BY_AGENT, TARGET_AGENT };

/* The exchange takes over all of these. */
struct exchange_parts {
    struct http_stream *client;
    struct relay *relay;
    const struct pool *pool; /* a reference */
    struct routed_request *request;
    struct access_entry *access; /* or NULL */
    enum exchange_target target;
    refusal_writer *write_refusal;
};

/* The exchange is in `exchanges` until it ends, which may be before this returns. */
void exchange_start(const struct proxy_context *context, struct list *exchanges, const struct exchange_parts *parts);
/*
 * Ends each exchange with the refusal, or with a cut if its answer has begun. With `gently`, WebSockets get close
 * frames instead, which takes at most a second.
 */
void exchanges_interrupt(struct list *exchanges, const struct refusal *refusal, bool gently);
