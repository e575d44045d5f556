#include "gateway/proxy/proxy.h"

#include "base/text.h"
#include "gateway/auth/credential.h"
#include "gateway/proxy/exchange.h"
#include "gateway/proxy/own_answer.h"

struct proxy {
    struct proxy_options options;
    struct proxy_context context;
    struct log_throttle warnings;
    struct buffer scratch;
    struct list exchanges, parked;
    bool serving;
};

enum lookup_state { NOT_LOOKED_UP, LOOKED_UP, LOOKUP_FAILED };

/* A request on its way through the checks. */
struct arrival {
    struct http_stream *stream;
    const struct http_head *request; /* NULL if it could not be read */
    const char *client_ip;
    enum lookup_state lookup;
    /* Each is NULL until it is known. */
    const struct route_match *match;
    struct pool_route *pool;
    const struct keyring *keyring;
};

/* A request for a pool that the cache does not hold. It waits to learn whether the cache is only late. */
struct parked_request {
    struct list_node node;
    struct proxy *proxy;
    struct http_stream *stream;
    struct http_head *request;
    char *client_ip;
    size_t charged;
    struct pool_lookup *lookup;
};

static struct access_entry *begin_access_entry(const struct proxy *proxy, const struct arrival *arrival)
{
    return proxy->options.access_log
               ? access_entry_new(proxy->options.process, arrival->client_ip, arrival->request, arrival->match)
               : NULL;
}

static void refuse(struct proxy *proxy, const struct arrival *arrival, const struct refusal *refusal)
{
    struct request_outcome outcome = own_answer_refuse(arrival->stream, refusal);
    if (arrival->pool)
        pool_route_count(arrival->pool, &outcome);
    else
        router_count_unrouted(proxy->options.router, &outcome);
    access_entry_finish(begin_access_entry(proxy, arrival), &outcome);
    http_stream_close(arrival->stream);
}

static bool find_pool(struct proxy *proxy, struct arrival *arrival, struct refusal *refusal)
{
    const struct route_match *match = arrival->match;
    const char *invalid;
    struct pool_route *route = router_find_pool(proxy->options.router, match->pool_key, &invalid);
    const struct pool *pool = route ? pool_route_pool(route) : NULL;
    if (!invalid && pool && pool->gateway.token_auth)
        arrival->keyring = authenticator_keyring(proxy->options.authenticator, pool, &invalid);
    if (invalid)
        return refusal_set(refusal, REFUSAL_INVALID, "the pool %s is invalid: %s", match->pool_key, invalid);
    if (pool && route_match_reaches(match, pool)) {
        arrival->pool = route;
        return true;
    }
    if (arrival->lookup == LOOKUP_FAILED)
        return refusal_set(refusal, REFUSAL_API_UNAVAILABLE,
                           "cannot look the pool up: the Kubernetes API does not answer");
    return refusal_set(refusal, REFUSAL_NO_SUCH_POOL, "no pool %s is served at this %s", match->pool_key,
                       match->by_host ? "host" : "path");
}

static bool authorize(struct proxy *proxy, const struct arrival *arrival, const char **subject, struct refusal *refusal)
{
    if (!arrival->keyring)
        return true;
    struct error error;
    enum token_verdict verdict =
        authenticator_check(proxy->options.authenticator, arrival->keyring, credential_find(arrival->request),
                            arrival->match->key, subject, &error);
    return verdict == TOKEN_GOOD ||
           refusal_set(refusal, verdict == TOKEN_BAD ? REFUSAL_UNAUTHORIZED : REFUSAL_FORBIDDEN, "%s", error.message);
}

static bool start_exchange(struct proxy *proxy, const struct arrival *arrival, const char *subject,
                           struct refusal *refusal)
{
    const struct http_head *request = arrival->request;
    const struct route_match *match = arrival->match;
    const struct request_origin origin = {arrival->client_ip, subject, arrival->keyring != NULL};
    struct relay *relay =
        relay_new(&proxy->context, arrival->stream, forward_request(request, match, &origin, &proxy->scratch));
    if (!relay) {
        struct http_stream_status status = http_stream_status(arrival->stream);
        refusal_of_failure(refusal, &status);
        return false;
    }
    const struct exchange_parts parts = {
        .client = arrival->stream,
        .relay = relay,
        .pool = object_retain(pool_route_pool(arrival->pool)),
        .access = begin_access_entry(proxy, arrival),
        .request = pool_route_open(arrival->pool, match->key[0] ? match->key : NULL, match->passive,
                                   fingerprint_of(request->method, match->own_path, request->query)),
    };
    exchange_start(&proxy->context, &proxy->exchanges, &parts);
    return true;
}

static void park(struct proxy *proxy, const struct arrival *arrival);

static void admit(struct proxy *proxy, struct arrival arrival)
{
    struct refusal refusal;
    struct route_match match;
    const char *subject = NULL;
    if (!route_match_pool(&match, arrival.request, proxy->options.domain, &refusal)) {
        refuse(proxy, &arrival, &refusal);
        return;
    }
    arrival.match = &match;
    bool found = find_pool(proxy, &arrival, &refusal);
    if (!found && refusal.reason == REFUSAL_NO_SUCH_POOL && arrival.lookup == NOT_LOOKED_UP)
        park(proxy, &arrival);
    else if (!found || !route_match_key(&match, arrival.request, pool_route_pool(arrival.pool), &refusal) ||
             !authorize(proxy, &arrival, &subject, &refusal) || !start_exchange(proxy, &arrival, subject, &refusal))
        refuse(proxy, &arrival, &refusal);
}

static void parked_request_free(struct parked_request *parked)
{
    if (parked->lookup)
        pool_lookup_cancel(parked->lookup);
    list_remove(&parked->node);
    budget_charge(parked->proxy->options.budget, &parked->charged, 0);
    free(parked->request);
    free(parked->client_ip);
    free(parked);
}

static void on_looked_up(void *context, bool fresh)
{
    struct parked_request *parked = context;
    parked->lookup = NULL;
    admit(parked->proxy,
          (struct arrival){parked->stream, parked->request, parked->client_ip, fresh ? LOOKED_UP : LOOKUP_FAILED});
    parked_request_free(parked);
}

static void on_parked_event(void *context)
{
    struct parked_request *parked = context;
    if (http_stream_status(parked->stream).failure != HTTP_FAILURE_BROKEN_OFF)
        return;
    http_stream_close(parked->stream);
    parked_request_free(parked);
}

static void park(struct proxy *proxy, const struct arrival *arrival)
{
    struct parked_request *parked = memory_new(struct parked_request);
    *parked = (struct parked_request){
        .proxy = proxy,
        .stream = arrival->stream,
        .request = http_head_copy(arrival->request, 0),
        .client_ip = text_copy(arrival->client_ip),
        .lookup = router_look_up_pools(proxy->options.router, on_looked_up, parked),
    };
    list_append(&proxy->parked, &parked->node);
    budget_charge(proxy->options.budget, &parked->charged, http_head_size(parked->request));
    http_stream_set_owner(parked->stream, on_parked_event, parked);
    http_stream_pause(parked->stream, true);
}

void proxy_handle(void *context, struct http_stream *stream, const struct http_head *request, const char *client_ip)
{
    struct proxy *proxy = context;
    struct arrival arrival = {stream, request, client_ip};
    struct refusal refusal;
    if (!request) {
        struct http_stream_status status = http_stream_status(stream);
        refusal_of_failure(&refusal, &status);
        refuse(proxy, &arrival, &refusal);
    } else if (route_is_readiness(request, proxy->options.domain)) {
        own_answer_readiness(stream, proxy->options.ready(proxy->options.context));
        http_stream_close(stream);
    } else if (!proxy->serving) {
        refusal_set(&refusal, REFUSAL_API_UNAVAILABLE, "the gateway has not reached the Kubernetes API yet");
        refuse(proxy, &arrival, &refusal);
    } else {
        admit(proxy, arrival);
    }
}

void proxy_begin_serving(struct proxy *proxy)
{
    proxy->serving = true;
}

void proxy_interrupt(struct proxy *proxy, bool gently)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_SHUTTING_DOWN, "the gateway shut down before the request was answered");
    list_for_each(parked, &proxy->parked, struct parked_request, node) {
        refuse(proxy, &(struct arrival){parked->stream, parked->request, parked->client_ip}, &refusal);
        parked_request_free(parked);
    }
    exchanges_interrupt(&proxy->exchanges, &refusal, gently);
}

struct proxy *proxy_new(const struct proxy_options *options)
{
    struct proxy *proxy = memory_new(struct proxy);
    proxy->options = *options;
    proxy->context =
        (struct proxy_context){options->process,        options->instances, options->budget, options->stall_timeout,
                               options->answer_timeout, &proxy->warnings,   options->router};
    return proxy;
}

void proxy_free(struct proxy *proxy)
{
    proxy_interrupt(proxy, false);
    buffer_free(&proxy->scratch);
    free(proxy);
}
