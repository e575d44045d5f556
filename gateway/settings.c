#include "gateway/settings.h"

#include <string.h>

size_t gateway_flags(struct gateway_settings *settings, struct flag flags[GATEWAY_MAX_FLAGS])
{
    *settings = (struct gateway_settings){
        .listen = ":8080",
        .shutdown_delay = 5 * SECOND,
        .shutdown_timeout = 20 * SECOND,
        .header_timeout = 10 * SECOND,
        /* Above the minute for which most proxies keep a connection, so that the one in front closes first. */
        .idle_timeout = 75 * SECOND,
        .stall_timeout = MINUTE,
        .answer_timeout = HOUR,
        .max_connections = 10000,
    };
    const struct flag known[] = {
        {"listen", "The address on which the gateway takes requests.", .text = &settings->listen},
        {"domain", "Hosts under this domain are routed by host.", .text = &settings->domain},
        {"jwks-hosts", "The only hosts that an issuer's jwksURL may name, as HOST[:PORT] separated by commas.",
         .text = &settings->jwks_hosts},
        {"max-connections", "The most client connections; more get 503.", .count = &settings->max_connections},
        {"header-timeout", "How long a client may take to send its headers.", .length = &settings->header_timeout},
        {"idle-timeout", "How long a connection is kept between requests.", .length = &settings->idle_timeout},
        {"stall-timeout", "How long a client may pause in sending a body or in reading an answer.",
         .length = &settings->stall_timeout},
        {"answer-timeout", "How long an instance may take to begin its answer.", .length = &settings->answer_timeout},
        {"shutdown-delay", "How long the gateway goes on accepting after SIGTERM.",
         .length = &settings->shutdown_delay},
        {"shutdown-timeout", "How long open requests and sockets may last after that.",
         .length = &settings->shutdown_timeout},
        {"batch-activity", "Record many keys' activity in one write. Every controller must be 0.2.0 or later.",
         .on = &settings->batch_activity},
        {"access-log", "Log a line for each request.", .on = &settings->access_log},
    };
    _Static_assert(ARRAY_LENGTH(known) <= GATEWAY_MAX_FLAGS, "raise GATEWAY_MAX_FLAGS");
    memcpy(flags, known, sizeof known);
    return ARRAY_LENGTH(known);
}
