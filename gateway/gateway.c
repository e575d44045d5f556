#include "gateway/gateway.h"

#include "base/metrics.h"
#include "gateway/auth/jwks_hosts.h"
#include "gateway/proxy/http_link.h"
#include "gateway/proxy/proxy.h"
#include "gateway/proxy/route_match.h"
#include "gateway/sandbox/sandbox_api.h"
#include "http/mixed/client.h"
#include "http/mixed/server.h"
#include "net/listener.h"

/* Starting and leaving are short, so they look at their conditions on a timer. */
#define CHECK_INTERVAL 10
/* Until then a connection waits in the kernel's queue for the gateway to get ready, rather than being refused. */
#define START_GRACE (3 * SECOND)
#define CLOSE_TIMEOUT (2 * SECOND)
/* For deleting the report. Recording activity may also take all the time that the earlier phases have left. */
#define FLUSH_TIMEOUT (3 * SECOND)
/* For the API server, the admin endpoint and the loop. */
#define RESERVED_DESCRIPTORS 64
#define INSTANCE_IDLE_TIMEOUT (15 * SECOND)
#define INSTANCE_SILENCE MINUTE

enum gateway_phase {
    GATEWAY_STARTING,
    GATEWAY_SERVING,
    GATEWAY_UNREADY,   /* still accepts, until the Service has noticed */
    GATEWAY_FINISHING, /* the requests that it has */
    GATEWAY_CLOSING,   /* the WebSockets that are left */
    GATEWAY_FLUSHING,  /* their activity */
    GATEWAY_DONE,
};

struct gateway {
    struct process *process;
    const struct gateway_settings *settings;
    char *domain;
    struct network *network;
    struct listener *listener; /* NULL once it has stopped accepting */
    struct mixed_server *server;
    struct sandbox_api *sandboxes;
    struct proxy *proxy;
    struct secret_cache *secrets;
    struct authenticator *authenticator;
    struct router *router;
    struct instance_link *link;
    struct http_client *instances;
    struct connection_pool *connections;
    struct metrics_collector collector;

    enum gateway_phase phase;
    instant phase_ends_at; /* monotonic */
    instant exits_at;      /* likewise; the latest that its settings allow */
    struct timer timer;
    void (*done)(void *context);
    void *context;
};

static const struct metric connections = {
    "berth_gateway_connections", "Open connections, from clients and to instances.", METRIC_GAUGE, {"side"}};

static void enter(struct gateway *gateway, enum gateway_phase phase, duration length)
{
    gateway->phase = phase;
    gateway->phase_ends_at = clock_monotonic(gateway->process) + length;
    timer_start(&gateway->timer, 0);
}

static void check_start(struct gateway *gateway, bool overdue)
{
    router_register(gateway->router);
    bool registered = router_is_registered(gateway->router);
    if (registered || overdue)
        listener_start(gateway->listener);
    if (!registered)
        return;
    proxy_begin_serving(gateway->proxy);
    log_info(gateway->process, "gateway ready", "port",
             log_number(address_port(listener_address(gateway->listener))).text);
    enter(gateway, GATEWAY_SERVING, 0);
}

static void stop_accepting(struct gateway *gateway)
{
    listener_accept_queued(gateway->listener);
    listener_free(gateway->listener);
    gateway->listener = NULL;
    mixed_server_hurry(gateway->server);
    router_flush(gateway->router);
    enter(gateway, GATEWAY_FINISHING, gateway->settings->shutdown_timeout);
}

static void begin_close(struct gateway *gateway)
{
    size_t busy = mixed_server_requests(gateway->server);
    if (busy)
        log_warn(gateway->process, "cutting requests that outlasted --shutdown-timeout", "count",
                 log_number((int64_t)busy).text);
    sandbox_api_interrupt(gateway->sandboxes);
    proxy_interrupt(gateway->proxy, true);
    mixed_server_close_unused(gateway->server);
    enter(gateway, GATEWAY_CLOSING, CLOSE_TIMEOUT);
}

static void begin_flush(struct gateway *gateway)
{
    proxy_interrupt(gateway->proxy, false);
    mixed_server_close_unused(gateway->server);
    router_withdraw(gateway->router);
    enter(gateway, GATEWAY_FLUSHING, FLUSH_TIMEOUT);
}

static void check_flush(struct gateway *gateway, bool overdue)
{
    size_t unrecorded = router_key_count(gateway->router);
    if (unrecorded && clock_monotonic(gateway->process) < gateway->exits_at)
        return;
    if (!overdue && (unrecorded || router_is_registered(gateway->router)))
        return;
    if (unrecorded)
        log_warn(gateway->process, "leaving without having recorded all activity", "keys",
                 log_number((int64_t)unrecorded).text);
    gateway->phase = GATEWAY_DONE;
    timer_stop(&gateway->timer);
    gateway->done(gateway->context);
}

static void on_timer(struct timer *timer)
{
    struct gateway *gateway = container_of(timer, struct gateway, timer);
    if (gateway->phase == GATEWAY_SERVING)
        return;
    bool overdue = clock_monotonic(gateway->process) >= gateway->phase_ends_at;
    bool deserted = !mixed_server_connections(gateway->server);
    timer_start(timer, CHECK_INTERVAL);
    if (gateway->phase == GATEWAY_STARTING)
        check_start(gateway, overdue);
    else if (gateway->phase == GATEWAY_UNREADY && overdue)
        stop_accepting(gateway);
    else if (gateway->phase == GATEWAY_FINISHING && (overdue || deserted))
        begin_close(gateway);
    else if (gateway->phase == GATEWAY_CLOSING && (overdue || deserted))
        begin_flush(gateway);
    else if (gateway->phase == GATEWAY_FLUSHING)
        check_flush(gateway, overdue);
}

bool gateway_ready(const struct gateway *gateway)
{
    return gateway->phase == GATEWAY_SERVING && router_is_registered(gateway->router);
}

void gateway_shut_down(struct gateway *gateway, void (*done)(void *context), void *context)
{
    if (gateway->phase > GATEWAY_SERVING)
        return;
    gateway->done = done;
    gateway->context = context;
    gateway->exits_at = clock_monotonic(gateway->process) + gateway->settings->shutdown_delay +
                        gateway->settings->shutdown_timeout + CLOSE_TIMEOUT + FLUSH_TIMEOUT;
    mixed_server_stop_keep_alive(gateway->server);
    enter(gateway, GATEWAY_UNREADY, gateway->phase == GATEWAY_SERVING ? gateway->settings->shutdown_delay : 0);
}

static void collect(struct metrics_collector *collector)
{
    struct gateway *gateway = container_of(collector, struct gateway, collector);
    series_set(metric_series(gateway->process, &connections, "client"),
               (double)mixed_server_connections(gateway->server));
    series_set(metric_series(gateway->process, &connections, "instance"),
               (double)connection_pool_count(gateway->connections));
}

static void on_accepted(void *context, struct connection *connection, const union address *peer)
{
    mixed_server_adopt(((struct gateway *)context)->server, connection, peer);
}

static bool free_a_descriptor(void *context)
{
    struct gateway *gateway = context;
    return connection_pool_shed(gateway->connections) || mixed_server_shed(gateway->server);
}

static void on_idle_drop(void *context, const char *endpoint_id)
{
    router_note_idle_drop(((struct gateway *)context)->router, endpoint_id);
}

static bool is_ready(void *gateway)
{
    return gateway_ready(gateway);
}

static bool divert(void *gateway, const struct proxy_request *request)
{
    return sandbox_api_take(((struct gateway *)gateway)->sandboxes, request);
}

/* Each client may need a second descriptor for its instance. */
static size_t affordable_connections(const struct process *process, size_t wanted, size_t descriptors)
{
    size_t affordable = (MAX(descriptors, RESERVED_DESCRIPTORS + 2) - RESERVED_DESCRIPTORS) / 2;
    if (affordable >= wanted)
        return wanted;
    log_info(process, "the limit on open files lowers --max-connections", "files",
             log_number((int64_t)descriptors).text, "connections", log_number((int64_t)affordable).text);
    return affordable;
}

/* From the instances' side to the clients'. */
static void assemble(struct gateway *gateway, const struct gateway_options *options)
{
    const struct gateway_settings *settings = options->settings;
    size_t max_connections =
        affordable_connections(gateway->process, (size_t)settings->max_connections, options->max_descriptors);
    gateway->connections = connection_pool_new(gateway->network, &(struct connection_pool_options){
                                                                     .idle_timeout = INSTANCE_IDLE_TIMEOUT,
                                                                     .silence = INSTANCE_SILENCE,
                                                                     .limit = max_connections,
                                                                     .dropped = on_idle_drop,
                                                                     .context = gateway,
                                                                 });
    gateway->instances =
        mixed_client_new(gateway->network, gateway->connections, (struct h1_client_options){H1_SURELY_OPEN},
                         (struct h2_client_options){INSTANCE_IDLE_TIMEOUT, on_idle_drop, gateway});
    gateway->link = http_link_new(gateway->process, gateway->instances);
    gateway->router = router_new(&(struct router_options){
        .client = options->client,
        .pools = options->pools,
        .pods = options->pods,
        .resources = options->resources,
        .link = gateway->link,
        .max_requests = max_connections,
        .batch_activity = settings->batch_activity,
        .namespace = options->namespace,
        .system_namespace = options->system_namespace,
        .host_name = options->host_name,
        .pod_name = options->pod_name,
        .pod_uid = options->pod_uid,
    });
    gateway->authenticator = authenticator_new(
        &(struct authenticator_options){gateway->process, options->pools, options->fetcher, settings->jwks_hosts});
    gateway->secrets = secret_cache_new(options->client, options->pools, options->system_namespace);
    gateway->proxy = proxy_new(&(struct proxy_options){
        .process = gateway->process,
        .router = gateway->router,
        .authenticator = gateway->authenticator,
        .secrets = gateway->secrets,
        .instances = gateway->instances,
        .budget = network_budget(gateway->network),
        .domain = gateway->domain,
        .stall_timeout = settings->stall_timeout,
        .answer_timeout = settings->answer_timeout,
        .access_log = settings->access_log,
        .ready = is_ready,
        .divert = divert,
        .context = gateway,
    });
    gateway->sandboxes = sandbox_api_new(&(struct sandbox_context){
        .process = gateway->process,
        .client = options->client,
        .directory = {options->pools, options->resources},
        .secrets = gateway->secrets,
        .router = gateway->router,
        .proxy = gateway->proxy,
        .budget = network_budget(gateway->network),
        .domain = gateway->domain,
    });
    gateway->server = mixed_server_new(gateway->network, &(struct http_server_options){
                                                             .max_connections = max_connections,
                                                             .header_timeout = settings->header_timeout,
                                                             .idle_timeout = settings->idle_timeout,
                                                             .stall_timeout = settings->stall_timeout,
                                                             .handle = proxy_handle,
                                                             .context = gateway->proxy,
                                                         });
}

static bool begin_listening(struct gateway *gateway, struct error *error)
{
    const char *address = gateway->settings->listen;
    struct error cause;
    gateway->listener = listener_new(
        gateway->network, &(struct listener_options){address, on_accepted, free_a_descriptor, gateway}, &cause);
    return gateway->listener || error_set(error, "cannot listen on %s (--listen): %s", address, cause.message);
}

struct gateway *gateway_start(const struct gateway_options *options, struct error *error)
{
    const struct gateway_settings *settings = options->settings;
    if (!settings->header_timeout || !settings->idle_timeout || !settings->stall_timeout || !settings->answer_timeout) {
        error_set(error, "--header-timeout, --idle-timeout, --stall-timeout and --answer-timeout must be above zero");
        return NULL;
    }
    struct gateway *gateway = memory_new(struct gateway);
    gateway->process = kube_client_process(options->client);
    gateway->settings = settings;
    gateway->network = network_new(gateway->process, options->sockets);
    if (!route_parse_domain(settings->domain, &gateway->domain, error) ||
        !jwks_hosts_check(settings->jwks_hosts, error) || !begin_listening(gateway, error)) {
        gateway_free(gateway);
        return NULL;
    }
    assemble(gateway, options);
    metrics_add_collector(gateway->process, &gateway->collector, collect);
    timer_init(&gateway->timer, gateway->process, on_timer);
    enter(gateway, GATEWAY_STARTING, START_GRACE);
    return gateway;
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway)
        return;
    timer_stop(&gateway->timer);
    metrics_remove_collector(&gateway->collector);
    metric_reset(gateway->process, &connections);
    listener_free(gateway->listener);
    if (gateway->server) {
        sandbox_api_free(gateway->sandboxes);
        proxy_free(gateway->proxy);
        secret_cache_free(gateway->secrets);
        mixed_server_free(gateway->server);
        authenticator_free(gateway->authenticator);
        router_free(gateway->router);
        http_link_free(gateway->link);
        mixed_client_free(gateway->instances);
        connection_pool_free(gateway->connections);
    }
    network_free(gateway->network);
    free(gateway->domain);
    free(gateway);
}
