#include "gateway/intake.h"

#include "gateway/access_log.h"
#include "gateway/credential.h"
#include "gateway/exchange.h"
#include "gateway/site.h"
#include "informer/freshness.h"

/* A chunked request waits this long for its first size, so that a bad one is refused before a pod has seen anything. */
#define CHUNK_WAIT SECOND
#define CHUNK_WAIT_BYTES 32
#define CONGESTED_HEAD_SIZE ((size_t)8 * 1024)

/* A request on its way through the checks. */
struct arrival {
    const struct head *request; /* each is NULL until it is known */
    const struct route *route;
    struct site *site;
    struct refusal refusal;
};

void intake_reset(struct client *client)
{
    freshness_cancel(client->intake.lookup);
    client->intake = (struct intake){0};
}

/* For a request that the gateway answers itself. Its body is never read, so one that has a body ends its connection. */
static struct recipient take_request(struct client *client, const struct head *request)
{
    struct recipient recipient = recipient_of(request);
    recipient.keep_alive &= request->framing != FRAMING_CHUNKED && !request->content_length;
    client->wire.input = slice_after(client->wire.input, request->size);
    return recipient;
}

static void refuse(struct client *client, const struct arrival *arrival)
{
    struct server *server = client->server;
    const struct head *request = arrival->request;
    struct recipient recipient = request ? take_request(client, request) : (struct recipient){0};
    struct outcome outcome = client_refuse(client, &arrival->refusal, recipient);
    meter_count(arrival->site ? &arrival->site->meter : &server->unrouted, &outcome);
    if (server->settings->access_log)
        access_entry_finish(access_entry_new(server->process, request, arrival->route), client->ip.text, &outcome);
}

static void on_looked_up(void *context, const char *failure)
{
    struct client *client = context;
    client->intake.lookup = NULL;
    client->intake.looked_up = true;
    client->intake.lookup_failed = failure;
    if (failure)
        router_warn(client->server->router, "cannot confirm that a pool does not exist", failure);
    client_advance(client);
}

/* Fails with a refusal, or with a lookup under way, after which the request is read again. */
static bool find_site(struct client *client, struct arrival *arrival)
{
    struct router *router = client->server->router;
    const char *pool_key = arrival->route->pool_key;
    const char *invalid;
    struct site *site = router_site(router, pool_key, &invalid);
    if (invalid)
        return refusal_set(&arrival->refusal, REFUSAL_INVALID, "the pool %s is invalid: %s", pool_key, invalid);
    if (site && route_reaches(arrival->route, site->pool)) {
        arrival->site = site;
        return true;
    }
    if (!client->intake.looked_up)
        client->intake.lookup = freshness_wait_now(router->options.pools, FRESHNESS_DEADLINE, on_looked_up, client);
    if (client->intake.lookup_failed)
        return refusal_set(&arrival->refusal, REFUSAL_API_UNAVAILABLE,
                           "cannot look the pool up: the Kubernetes API does not answer");
    return refusal_set(&arrival->refusal, REFUSAL_NO_SUCH_POOL, "no pool %s is served at this %s", pool_key,
                       arrival->route->by_host ? "host" : "path");
}

static bool admit(struct client *client, struct arrival *arrival, struct route *route)
{
    struct server *server = client->server;
    const struct head *request = arrival->request;
    struct refusal *refusal = &arrival->refusal;
    if (route_is_readiness(request, server->domain)) {
        client_tell_readiness(client, take_request(client, request));
        return true;
    }
    if (!server->serving)
        return refusal_set(refusal, REFUSAL_API_UNAVAILABLE, "the gateway has not reached the Kubernetes API yet");
    if (!route_find_pool(route, request, server->domain, refusal))
        return false;
    arrival->route = route;
    if (!find_site(client, arrival) || !route_find_key(route, request, arrival->site->pool, refusal))
        return false;
    struct request_origin origin = {.client_ip = client->ip.text,
                                    .token_auth = arrival->site->pool->gateway.token_auth};
    if (origin.token_auth && !token_check(&server->router->tokens, arrival->site->keyring, credential_find(request),
                                          route->key, clock_wall(server->process), &origin.subject, refusal))
        return false;
    return exchange_begin(client, arrival->site, request, route, &origin, refusal);
}

static bool awaits_chunk(const struct client *client, const struct head *request)
{
    struct slice body = slice_after(client->wire.input, request->size);
    return request->framing == FRAMING_CHUNKED && !request->expects_continue && !client->wire.ended &&
           body.length < CHUNK_WAIT_BYTES && !memchr(body.data, '\n', body.length) &&
           clock_monotonic(client->server->process) < client->intake.began_at + CHUNK_WAIT;
}

bool intake_read(struct client *client)
{
    struct intake *intake = &client->intake;
    struct slice *input = &client->wire.input;
    while (syntax_begins(*input, SLICE("\r\n")))
        *input = slice_after(*input, 2);
    if (!input->length)
        return false;
    if (!intake->began_at)
        intake->began_at = clock_cached(client->server->process);
    if (slice_equal(*input, SLICE("\r")))
        return false;

    struct head request;
    struct route route;
    struct arrival arrival;
    arrival.request = NULL;
    arrival.route = NULL;
    arrival.site = NULL;
    enum head_result result = head_parse_request(*input, &intake->scanned, &request, &arrival.refusal);
    if (result == HEAD_INCOMPLETE && input->length >= CONGESTED_HEAD_SIZE && wire_congested()) {
        refusal_set(&arrival.refusal, REFUSAL_OVERLOADED, "the gateway has no room for such large headers now");
        result = HEAD_REFUSED;
    }
    intake->awaits_chunk = result == HEAD_COMPLETE && awaits_chunk(client, &request);
    if (result == HEAD_INCOMPLETE || intake->awaits_chunk)
        return false;
    arrival.request = result == HEAD_COMPLETE ? &request : NULL;
    bool admitted = arrival.request && admit(client, &arrival, &route);
    if (intake->lookup)
        return true;
    if (!admitted)
        refuse(client, &arrival);
    client->used = true;
    *intake = (struct intake){0};
    return true;
}

instant intake_deadline(const struct client *client)
{
    const struct intake *intake = &client->intake;
    if (intake->lookup || intake->looked_up)
        return NEVER;
    return intake->began_at + (intake->awaits_chunk ? CHUNK_WAIT : client->server->settings->header_timeout);
}

void intake_expire(struct client *client)
{
    if (client->intake.awaits_chunk)
        return;
    struct arrival arrival = {0};
    refusal_set(&arrival.refusal, REFUSAL_REQUEST_TIMEOUT, "the headers did not arrive within %s",
                duration_format(client->server->settings->header_timeout).text);
    refuse(client, &arrival);
    intake_reset(client);
}
