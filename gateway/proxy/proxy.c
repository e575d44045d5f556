#include "gateway/proxy/proxy.h"

#include "api/agent.h"
#include "base/text.h"
#include "gateway/proxy/admission.h"
#include "gateway/proxy/edited_stream.h"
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
    struct proxy_request request;
    enum lookup_state lookup;
    bool has_waited_for_keys;
};

/* A request that waits to learn whether the cache of Pools is only late, or whether its token's issuer has a new key.
 */
struct parked_request {
    struct list_node node;
    struct proxy *proxy;
    struct http_stream *stream;
    struct http_head *request;
    char *client_ip;
    size_t charged;
    /* One of these two. */
    struct pool_lookup *lookup;
    struct jwks_wait *wait;
};

static struct access_entry *begin_access_entry(const struct proxy *proxy, const struct proxy_request *request)
{
    return proxy->options.access_log
               ? access_entry_new(proxy->options.process, request->client_ip, request->head, request->match)
               : NULL;
}

void proxy_finish(struct proxy *proxy, const struct proxy_request *request, struct request_outcome outcome)
{
    if (request->pool)
        pool_route_count(request->pool, &outcome);
    else
        router_count_unrouted(proxy->options.router, &outcome);
    access_entry_finish(begin_access_entry(proxy, request), &outcome);
    http_stream_close(request->stream);
}

static void refuse(struct proxy *proxy, const struct arrival *arrival, const struct refusal *refusal)
{
    proxy_finish(proxy, &arrival->request, own_answer_refuse(arrival->request.stream, refusal));
}

static bool find_pool(struct proxy *proxy, struct arrival *arrival, struct refusal *refusal)
{
    const struct route_match *match = arrival->request.match;
    const char *invalid;
    struct pool_route *route = router_find_pool(proxy->options.router, match->pool_key, &invalid);
    const struct pool *pool = route ? pool_route_pool(route) : NULL;
    if (invalid)
        return refusal_set(refusal, REFUSAL_INVALID, "the pool %s is invalid: %s", match->pool_key, invalid);
    if (pool && route_match_reaches(match, pool)) {
        arrival->request.pool = route;
        return true;
    }
    if (arrival->lookup == LOOKUP_FAILED)
        return refusal_set(refusal, REFUSAL_API_UNAVAILABLE,
                           "cannot look the pool up: the Kubernetes API does not answer");
    return refusal_set(refusal, REFUSAL_NO_SUCH_POOL, "no pool %s is served at this %s", match->pool_key,
                       match->by_host ? "host" : "path");
}

static void start_exchange(struct proxy *proxy, const struct proxy_request *request, struct http_head *head,
                           enum exchange_target target, refusal_writer *write_refusal)
{
    const struct route_match *match = request->match;
    struct relay *relay = relay_new(&proxy->context, request->stream, head);
    if (!relay) {
        struct refusal refusal;
        struct http_stream_status status = http_stream_status(request->stream);
        refusal_of_failure(&refusal, &status);
        proxy_finish(proxy, request, write_refusal(request->stream, &refusal));
        return;
    }
    const struct exchange_parts parts = {
        .client = request->stream,
        .relay = relay,
        .pool = object_retain(pool_route_pool(request->pool)),
        .access = begin_access_entry(proxy, request),
        .request = pool_route_open(request->pool, match->key[0] ? match->key : NULL, match->passive,
                                   fingerprint_of(request->head->method, match->own_path, request->head->query)),
        .target = target,
        .write_refusal = write_refusal,
    };
    routed_request_set_port(parts.request, target == TARGET_APP ? match->port : AGENT_PORT);
    exchange_start(&proxy->context, &proxy->exchanges, &parts);
}

void proxy_forward_to_agent(struct proxy *proxy, const struct proxy_request *request, struct http_head *head,
                            refusal_writer *write_refusal)
{
    start_exchange(proxy, request, head, TARGET_AGENT, write_refusal);
}

static void forward(struct proxy *proxy, const struct proxy_request *request, const struct admission *admission)
{
    const struct pool *pool = pool_route_pool(request->pool);
    /* Only the agent reaches a server that listens on localhost. */
    int agents_port = pool->sandbox.present ? request->match->port : 0;
    const struct request_origin origin = {request->client_ip, admission->subject, pool->gateway.token_auth,
                                          admission->app_bearer, agents_port};
    start_exchange(proxy, request, forward_request(request->head, request->match, &origin, &proxy->scratch),
                   agents_port ? TARGET_APP_BY_AGENT : TARGET_APP, own_answer_refuse);
}

static void park(struct proxy *proxy, const struct arrival *arrival, struct jwks_source *fetching);

static void admit_to_pool(struct proxy *proxy, struct arrival *arrival, struct route_match *match)
{
    const struct pool *pool = pool_route_pool(arrival->request.pool);
    struct admission admission;
    admission_decide(&(struct admission_view){proxy->options.authenticator, pool, arrival->request.head, match,
                                              arrival->has_waited_for_keys},
                     &admission);
    if (admission.step == ADMISSION_WAIT) {
        park(proxy, arrival, admission.fetching);
        return;
    }
    bool forwards = admission.step == ADMISSION_FORWARD;
    arrival->request.stream = edited_stream_new(
        arrival->request.stream, response_edit_new(&pool->gateway.web, arrival->request.head, forwards ? match : NULL));
    if (admission.step == ADMISSION_ANSWER) {
        AUTO_FREE struct http_head *answer = admission.answer;
        http_stream_write_whole(arrival->request.stream, answer, SLICE(""));
        proxy_finish(proxy, &arrival->request, (struct request_outcome){answer->status});
    } else if (forwards) {
        forward(proxy, &arrival->request, &admission);
    } else {
        refuse(proxy, arrival, &admission.refusal);
    }
}

static void admit(struct proxy *proxy, struct arrival arrival)
{
    struct refusal refusal;
    struct route_match match;
    if (!route_match_pool(&match, arrival.request.head, proxy->options.domain, &refusal)) {
        refuse(proxy, &arrival, &refusal);
        return;
    }
    arrival.request.match = &match;
    if (find_pool(proxy, &arrival, &refusal))
        admit_to_pool(proxy, &arrival, &match);
    else if (refusal.reason == REFUSAL_NO_SUCH_POOL && arrival.lookup == NOT_LOOKED_UP)
        park(proxy, &arrival, NULL);
    else
        refuse(proxy, &arrival, &refusal);
}

static void parked_request_free(struct parked_request *parked)
{
    if (parked->lookup)
        pool_lookup_cancel(parked->lookup);
    jwks_wait_cancel(parked->wait);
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
          (struct arrival){{parked->stream, parked->request, parked->client_ip}, fresh ? LOOKED_UP : LOOKUP_FAILED});
    parked_request_free(parked);
}

static void on_keys_fetched(void *context)
{
    struct parked_request *parked = context;
    parked->wait = NULL;
    admit(parked->proxy,
          (struct arrival){{parked->stream, parked->request, parked->client_ip}, .has_waited_for_keys = true});
    parked_request_free(parked);
}

static void on_parked_event(void *context)
{
    struct parked_request *parked = context;
    if (http_stream_status(parked->stream).failure != HTTP_FAILURE_BROKEN_OFF)
        return;
    proxy_finish(parked->proxy, &(struct proxy_request){parked->stream, parked->request, parked->client_ip},
                 (struct request_outcome){0});
    parked_request_free(parked);
}

static void park(struct proxy *proxy, const struct arrival *arrival, struct jwks_source *fetching)
{
    struct parked_request *parked = memory_new(struct parked_request);
    *parked = (struct parked_request){
        .proxy = proxy,
        .stream = arrival->request.stream,
        .request = http_head_copy(arrival->request.head, 0),
        .client_ip = text_copy(arrival->request.client_ip),
        .lookup = fetching ? NULL : router_look_up_pools(proxy->options.router, on_looked_up, parked),
        .wait = fetching ? jwks_source_wait(fetching, on_keys_fetched, parked) : NULL,
    };
    list_append(&proxy->parked, &parked->node);
    budget_charge(proxy->options.budget, &parked->charged, http_head_size(parked->request));
    http_stream_set_owner(parked->stream, on_parked_event, parked);
    http_stream_pause(parked->stream, true);
}

void proxy_handle(void *context, struct http_stream *stream, const struct http_head *request, const char *client_ip)
{
    struct proxy *proxy = context;
    struct arrival arrival = {{stream, request, client_ip}};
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
    } else if (!proxy->options.divert || !proxy->options.divert(proxy->options.context, &arrival.request)) {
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
        refuse(proxy, &(struct arrival){{parked->stream, parked->request, parked->client_ip}}, &refusal);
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
                               options->answer_timeout, &proxy->warnings,   options->router, options->secrets};
    return proxy;
}

void proxy_free(struct proxy *proxy)
{
    proxy_interrupt(proxy, false);
    buffer_free(&proxy->scratch);
    free(proxy);
}
