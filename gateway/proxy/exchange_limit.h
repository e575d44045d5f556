/* Which of its time limits an exchange reaches next. Pure. */
#pragma once

#include "gateway/proxy/relay.h"
#include "gateway/routing/request.h"

/* An answer without a length that goes on for longer than this is long-lived. */
#define LONG_LIVED_AFTER SECOND

enum exchange_limit {
    LIMIT_NONE,
    LIMIT_HOLD,       /* holdTimeout */
    LIMIT_DEADLINE,   /* of a gRPC call that is still waiting */
    LIMIT_CONTINUE,   /* the instance has not answered Expect */
    LIMIT_BODY,       /* --stall-timeout */
    LIMIT_ANSWER,     /* --answer-timeout */
    LIMIT_LONG_LIVED, /* the answer counts as long-lived */
    LIMIT_ABANDONED,  /* the client has closed, and the answer is silent */
    LIMIT_LAST_BYTES, /* the binding has ended, and the answer has not */
    LIMIT_CLOSE,      /* a closing WebSocket */
};

struct exchange_view {
    const struct relay_state *relay;
    const struct routed_state *routed;
    struct http_stream_status client;
    const struct http_stream_status *instance; /* NULL while there is no stream to it */
    instant client_closed_at;                  /* when it stopped sending in the middle of the answer, or 0 */
    duration stall_timeout, answer_timeout;
};

struct exchange_deadline {
    enum exchange_limit limit;
    instant at; /* monotonic, or NEVER */
};

struct exchange_deadline exchange_next_deadline(const struct exchange_view *view);
