/* Routing on real informers and a stub API server, in virtual time. */
#include "api/report.h"
#include "api/resource.h"
#include "base/text.h"
#include "gateway/proxy/proxy.h"
#include "gateway/routing/router.h"
#include "informer/informer.h"
#include "test/unit/support/stub_api.h"
#include "test/unit/support/virtual_process.h"
#include "test/unit/unit.h"

#define POOL "team/web"
#define KEYED "'keys': {'idleTimeout': '1m', 'maxPending': 2, 'perInstance': 1}, "
#define MAX_REQUESTS 32

struct port_probe {
    void (*done)(void *context, enum port_probe_result result);
    void *context;
};

static struct {
    struct process *process;
    struct stub_api *api;
    struct informer *pools, *pods, *resources;
    struct instance_link link;
    struct port_probe probe;
    int idle_closes, disconnects;
    struct router *router;
    struct routed_request *requests[MAX_REQUESTS];
    size_t request_count;
    cJSON *report; /* the last that was written */
} world;

static struct port_probe *start_probe(UNUSED struct instance_link *link, UNUSED const char *ip, UNUSED int port,
                                      void (*done)(void *context, enum port_probe_result result), void *context)
{
    world.probe = (struct port_probe){done, context};
    return &world.probe;
}

static void cancel_probe(struct port_probe *probe)
{
    probe->done = NULL;
}

static void close_idle(UNUSED struct instance_link *link, UNUSED const char *endpoint_id)
{
    world.idle_closes++;
}

static void disconnect(UNUSED struct instance_link *link, UNUSED const char *endpoint_id)
{
    world.disconnects++;
}

/* Lets time pass, and has the server take the gateway's reports and answer its questions about Pods. */
static void pass(duration length)
{
    for (duration step = 0; length >= 0; step = MIN(length, 10), length -= MAX(step, 1)) {
        virtual_process_advance(world.process, step);
        for (struct stub_request *request; (request = stub_api_request(world.api, NULL, "gatewayreports"));) {
            cJSON_Delete(world.report);
            world.report = cJSON_Duplicate(json_at(request->body, "spec"), true);
            stub_api_commit(request);
        }
        for (struct stub_request *request; (request = stub_api_request(world.api, "GET", "/pods/"));)
            stub_api_commit(request);
    }
    virtual_process_advance(world.process, 0);
}

static int set_up(UNUSED void **state)
{
    memset(&world, 0, sizeof world);
    world.process = virtual_process_new(1);
    world.api = stub_api_new(world.process);
    struct kube_client *client = stub_api_client(world.api);
    world.pools = informer_start(client, &(struct informer_options){&pool_type});
    world.pods = informer_start(client, &(struct informer_options){&pod_type});
    world.resources = informer_start(client, &(struct informer_options){&resource_type});
    world.link = (struct instance_link){start_probe, cancel_probe, close_idle, disconnect};
    world.router = router_new(&(struct router_options){client, world.pools, world.pods, world.resources, &world.link,
                                                       1000, .system_namespace = "berth", .host_name = "gateway"});
    pass(0);
    router_register(world.router);
    pass(SECOND);
    assert_true(router_is_registered(world.router));
    return 0;
}

static void close_request(struct routed_request *request)
{
    for (size_t i = 0; i < world.request_count; i++)
        world.requests[i] = world.requests[i] == request ? NULL : world.requests[i];
    pool_route_close(request, &(struct request_outcome){200});
}

static int tear_down(UNUSED void **state)
{
    for (size_t i = 0; i < world.request_count; i++) {
        if (world.requests[i])
            close_request(world.requests[i]);
    }
    router_free(world.router);
    informer_free(world.pools);
    informer_free(world.pods);
    informer_free(world.resources);
    stub_api_free(world.api);
    cJSON_Delete(world.report);
    virtual_process_free(world.process);
    return 0;
}

static void put_pool(const char *keys, int max_concurrency)
{
    stub_api_put(
        world.api, &pool_type,
        "{'metadata': {'namespace': 'team', 'name': 'web', 'uid': 'pool', 'generation': 1}, 'spec': {%s'port': 80,"
        "'template': {'spec': {'containers': [{'name': 'app'}]}}, 'scaling': {'maxInstances': 10},"
        "'gateway': {'auth': {'mode': 'None'}, 'holdTimeout': '30s', 'maxHeld': 3, 'maxConcurrency': %d, 'key': "
        "{'from': '%s'}}}}",
        keys, max_concurrency, *keys ? "Path" : "None");
    pass(0);
}

/* Its UID is its name. */
static void put_pod(const char *name, const char *state, int restarts)
{
    stub_api_put(
        world.api, &pod_type,
        "{'metadata': {'namespace': 'team', 'name': '%s', 'uid': '%s',"
        "'labels': {'berth.dev/pool': 'web', 'berth.dev/state': '%s'},"
        "'ownerReferences': [{'apiVersion': '%s', 'kind': 'Pool', 'uid': 'pool', 'controller': true}]},"
        "'spec': {'containers': [{'name': 'app'}]},"
        "'status': {'phase': 'Running', 'podIP': '10.0.0.1', 'conditions': [{'type': 'Ready', 'status': 'True'}],"
        "'containerStatuses': [{'name': 'app', 'restartCount': %d, 'containerID': 'c://%d', 'state': {'running': "
        "{}}}]}}",
        name, name, state, pool_type.api_version, restarts, restarts);
    pass(0);
}

static void bind_key(const char *key, const char *pod, int epoch, int restarts, duration active_ago)
{
    stub_api_put(world.api, &resource_type,
                 "{'metadata': {'namespace': 'team', 'name': 'web.%s', 'annotations': {'berth.dev/last-active': '%s'}},"
                 "'spec': {'pool': 'web', 'key': '%s'},"
                 "'status': {'phase': 'Ready', 'instance': '%s', 'instanceUID': '%s', 'epoch': %d, 'restarts': %d}}",
                 key, time_format(clock_wall(world.process) - active_ago).text, key, pod, pod, epoch, restarts);
    pass(0);
}

static struct routed_request *ask_as(const char *key, bool passive)
{
    const char *invalid;
    struct pool_route *route = router_find_pool(world.router, POOL, &invalid);
    if (invalid)
        fail_msg("%s", invalid);
    assert_true(world.request_count < MAX_REQUESTS);
    struct routed_request *request = pool_route_open(route, key, passive, (struct fingerprint){0});
    world.requests[world.request_count++] = request;
    pass(0);
    return request;
}

static struct routed_request *ask(const char *key)
{
    return ask_as(key, false);
}

/* The pod that it has been granted, the name of its refusal, "held" or "revoked". */
static const char *where(const struct routed_request *request)
{
    const struct routed_state *state = routed_request_state(request);
    return state->phase == ROUTED_GRANTED   ? pool_route_destination(request).pod->object.name
           : state->phase == ROUTED_REFUSED ? refusal_name(state->refusal->reason)
           : state->phase == ROUTED_HELD    ? "held"
                                            : "revoked";
}

static struct stub_request *write_of_key(const char *method)
{
    return stub_api_request(world.api, method, "keyedresources");
}

TEST(requests_go_to_the_least_loaded_instance_and_wait_in_order)
{
    put_pool("", 1);
    put_pod("a", "idle", 0);
    put_pod("starting", "starting", 0);
    struct routed_request *first = ask(NULL), *second = ask(NULL), *third = ask(NULL), *fourth = ask(NULL);
    assert_string_equal(where(first), "a");
    assert_string_equal(where(ask(NULL)), "TooManyHeld");
    assert_string_equal(where(ask_as(NULL, true)), "a");
    put_pod("b", "idle", 0);
    assert_string_equal(where(second), "b");
    assert_string_equal(where(third), "held");
    close_request(first);
    assert_string_equal(where(third), "a");
    pool_route_expire(fourth);
    assert_string_equal(routed_request_state(fourth)->refusal->cause.message,
                        "holdTimeout passed: every instance is at maxConcurrency");
}

TEST(an_instance_that_refuses_rests_and_then_takes_one_trial)
{
    put_pool("", 0);
    put_pod("a", "idle", 0);
    struct routed_request *first = ask(NULL);
    pool_route_note(first, INSTANCE_REFUSED);
    pool_route_retry(first);
    struct routed_request *second = ask(NULL);
    assert_string_equal(where(first), "held");
    pass(20);
    assert_string_equal(where(first), "a");
    assert_string_equal(where(second), "held");
    pool_route_note(first, INSTANCE_CONNECTED);
    assert_string_equal(where(second), "a");
}

TEST(a_request_moves_to_another_instance_only_once)
{
    put_pool("", 0);
    put_pod("a", "idle", 0);
    struct routed_request *request = ask(NULL);
    assert_false(pool_route_retry_elsewhere(request));
    put_pod("b", "idle", 0);
    assert_true(pool_route_retry_elsewhere(request));
    assert_string_equal(where(request), "b");
    assert_false(pool_route_retry_elsewhere(request));
}

TEST(a_drain_is_reported_until_its_last_request_ends)
{
    put_pool("", 0);
    put_pod("a", "idle", 0);
    struct routed_request *request = ask(NULL);
    put_pod("a", "draining", 0);
    assert_string_equal(where(ask(NULL)), "held");
    pass(SECOND);
    assert_string_equal(json_string(json_first(json_at(world.report, "draining")), ""), "a");
    close_request(request);
    pass(SECOND);
    assert_null(json_first(json_at(world.report, "draining")));
}

TEST(a_new_key_is_created_once_and_served_when_both_caches_show_it)
{
    put_pool(KEYED, 0);
    struct routed_request *first = ask("ann"), *second = ask("ann");
    assert_string_equal(where(ask_as("ann", true)), "Asleep");
    assert_int_equal(stub_api_request_count(world.api, "POST", "keyedresources"), 1);
    stub_api_commit(write_of_key("POST"));
    bind_key("ann", "a", 7, 0, 0);
    assert_string_equal(where(first), "held");
    put_pod("a", "busy", 0);
    assert_string_equal(where(first), "a");
    assert_int_equal(pool_route_destination(second).epoch, 7);
    assert_null(write_of_key(NULL));
}

TEST(pending_keys_are_limited_and_one_that_nobody_waits_for_gives_way)
{
    put_pool(KEYED, 0);
    struct routed_request *ann = ask("ann");
    stub_api_commit(write_of_key("POST"));
    ask("bob");
    assert_string_equal(where(ask("cid")), "TooManyPending");
    close_request(ann);
    pass(0);
    assert_non_null(json_at(write_of_key("PATCH")->body, "metadata", "annotations", "berth.dev/abandoned"));
    struct routed_request *cid = ask("cid");
    pass(SECOND);
    assert_string_equal(where(cid), "held");
    assert_non_null(write_of_key("POST"));
}

TEST(near_its_expiry_a_key_is_renewed_before_it_is_served)
{
    put_pool(KEYED, 0);
    put_pod("a", "busy", 0);
    bind_key("ann", "a", 1, 0, 58 * SECOND);
    bind_key("bob", "a", 2, 0, 58 * SECOND);
    struct routed_request *ann = ask("ann");
    assert_string_equal(where(ann), "held");
    stub_api_pause_watches(world.api, true);
    stub_api_commit(write_of_key("PATCH"));
    pass(0);
    assert_string_equal(where(ann), "a");

    /* The controller's close wins. */
    struct routed_request *bob = ask("bob");
    stub_api_patch(world.api, &resource_type, "team/web.bob", "{'status': {'phase': 'Closing'}}");
    stub_api_answer(write_of_key("PATCH"), 409, "{'kind': 'Status', 'reason': 'Conflict'}");
    stub_api_pause_watches(world.api, false);
    pass(SECOND);
    assert_string_equal(where(bob), "held");
}

TEST(a_refused_write_refuses_the_keys_requests)
{
    put_pool(KEYED, 0);
    struct routed_request *request = ask("ann");
    stub_api_answer(write_of_key("POST"), 403, "{'kind': 'Status', 'message': 'secret: exceeded quota: keys'}");
    pass(0);
    assert_string_equal(routed_request_state(request)->refusal->cause.message,
                        "cannot record the key: exceeded quota: keys");
}

TEST(a_leaving_key_holds_new_requests_and_ends_its_streams_last)
{
    put_pool(KEYED, 0);
    put_pod("a", "busy", 0);
    bind_key("ann", "a", 1, 0, 0);
    struct routed_request *plain = ask("ann"), *stream = ask("ann");
    pool_route_note(stream, INSTANCE_LONG_ANSWER);
    put_pod("a", "draining", 0);
    struct routed_request *late = ask("ann");
    pass(2 * SECOND);
    assert_string_equal(where(late), "held");
    assert_int_equal(json_integer(json_at(json_first(json_at(world.report, "bindings")), "epoch"), 0), 1);
    assert_false(routed_request_state(stream)->dismissed);
    close_request(plain);
    assert_true(routed_request_state(stream)->dismissed);
    close_request(stream);
    pass(SECOND);
    assert_null(json_first(json_at(world.report, "bindings")));
    put_pod("b", "busy", 0);
    bind_key("ann", "b", 2, 0, 0);
    assert_string_equal(where(late), "b");
}

static void answer_probe(enum port_probe_result result)
{
    for (int i = 0; i < 100 && !world.probe.done; i++)
        pass(10);
    struct port_probe probe = world.probe;
    assert_non_null(probe.done);
    world.probe.done = NULL;
    probe.done(probe.context, result);
}

static struct routed_request *ask_after_a_crash(void)
{
    put_pool(KEYED, 0);
    put_pod("a", "busy", 0);
    bind_key("ann", "a", 1, 0, 0);
    struct routed_request *first = ask("ann");
    pool_route_note(first, INSTANCE_CONNECTED);
    router_note_idle_drop(world.router, pool_route_destination(first).endpoint_id);
    close_request(first);
    answer_probe(PORT_REFUSES);
    struct routed_request *request = ask("ann");
    answer_probe(PORT_ACCEPTS);
    pass(2 * SECOND);
    assert_string_equal(where(request), "held");
    return request;
}

TEST(after_a_crash_a_key_waits_for_its_next_epoch)
{
    struct routed_request *request = ask_after_a_crash();
    put_pod("a", "busy", 1);
    pass(5 * SECOND);
    assert_string_equal(where(request), "held");
    bind_key("ann", "a", 2, 1, 0);
    assert_int_equal(pool_route_destination(request).epoch, 2);
}

TEST(a_port_that_reopens_in_an_unchanged_pod_keeps_its_epoch)
{
    struct routed_request *request = ask_after_a_crash();
    pass(2 * SECOND);
    assert_int_equal(pool_route_destination(request).epoch, 1);
}

TEST(requests_outlive_their_pod_and_their_pool)
{
    put_pool(KEYED, 0);
    put_pod("a", "busy", 0);
    put_pod("b", "busy", 0);
    bind_key("ann", "a", 1, 0, 0);
    bind_key("bob", "b", 2, 0, 0);
    struct routed_request *ann = ask("ann"), *bob = ask("bob"), *cid = ask("cid");
    stub_api_remove(world.api, &pod_type, "team/a");
    pass(0);
    assert_string_equal(where(ann), "revoked");
    assert_true(routed_request_state(ann)->instance_gone);
    stub_api_remove(world.api, &pool_type, POOL);
    pass(0);
    assert_string_equal(where(bob), "revoked");
    assert_false(routed_request_state(bob)->instance_gone);
    assert_string_equal(where(cid), "NoSuchPool");
    pool_route_retry(bob);
    assert_string_equal(where(bob), "NoSuchPool");
}

TEST(withdrawing_records_the_last_activity)
{
    put_pool(KEYED, 0);
    put_pod("a", "busy", 0);
    bind_key("ann", "a", 1, 0, SECOND);
    close_request(ask("ann"));
    pass(SECOND);
    assert_null(write_of_key(NULL));
    router_withdraw(world.router);
    pass(0);
    assert_int_equal(router_key_count(world.router), 1);
    stub_api_commit(write_of_key("PATCH"));
    pass(0);
    assert_int_equal(router_key_count(world.router), 0);
    assert_false(router_is_registered(world.router));
}

TEST(requests_that_wait_to_connect_to_a_draining_instance_keep_their_turn)
{
    put_pool("", 0);
    put_pod("a", "idle", 0);
    ask(NULL);
    world.disconnects = 0;
    put_pod("a", "draining", 0);
    assert_int_equal(world.idle_closes, 1);
    assert_int_equal(world.disconnects, 0);
    put_pod("a", "draining", 1);
    assert_int_equal(world.disconnects, 1);
}

static void ignore_pause(UNUSED struct http_stream *stream, UNUSED bool paused)
{
}

static void ignore_close(UNUSED struct http_stream *stream, UNUSED bool discard)
{
}

static struct http_stream_status broken_off(UNUSED const struct http_stream *stream)
{
    return (struct http_stream_status){.failure = HTTP_FAILURE_BROKEN_OFF};
}

TEST(a_request_that_waits_for_a_pool_lookup_is_charged_to_the_budget)
{
    struct budget budget = {1000};
    struct proxy *proxy = proxy_new(&(struct proxy_options){world.process, world.router, .budget = &budget});
    proxy_begin_serving(proxy);
    AUTO_FREE char *filler = text_format("%2000s", "x");
    struct http_field field = {SLICE("Filler"), slice_of(filler)};
    struct http_stream stream = {
        &(struct http_stream_calls){.pause = ignore_pause, .status = broken_off, .close = ignore_close}};
    proxy_handle(
        proxy, &stream,
        &(struct http_head){SLICE("GET"), SLICE("a"), SLICE("/team/unknown/"), .fields = &field, .field_count = 1},
        "::1");
    assert_true(budget_spent(&budget));
    stream.changed(stream.context);
    assert_int_equal(budget.used, 0);
    proxy_free(proxy);
}

#define ROUTING_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROUTING_TEST(requests_go_to_the_least_loaded_instance_and_wait_in_order),
        ROUTING_TEST(an_instance_that_refuses_rests_and_then_takes_one_trial),
        ROUTING_TEST(a_request_moves_to_another_instance_only_once),
        ROUTING_TEST(a_drain_is_reported_until_its_last_request_ends),
        ROUTING_TEST(a_new_key_is_created_once_and_served_when_both_caches_show_it),
        ROUTING_TEST(pending_keys_are_limited_and_one_that_nobody_waits_for_gives_way),
        ROUTING_TEST(near_its_expiry_a_key_is_renewed_before_it_is_served),
        ROUTING_TEST(a_refused_write_refuses_the_keys_requests),
        ROUTING_TEST(a_leaving_key_holds_new_requests_and_ends_its_streams_last),
        ROUTING_TEST(after_a_crash_a_key_waits_for_its_next_epoch),
        ROUTING_TEST(a_port_that_reopens_in_an_unchanged_pod_keeps_its_epoch),
        ROUTING_TEST(requests_outlive_their_pod_and_their_pool),
        ROUTING_TEST(withdrawing_records_the_last_activity),
        ROUTING_TEST(requests_that_wait_to_connect_to_a_draining_instance_keep_their_turn),
        ROUTING_TEST(a_request_that_waits_for_a_pool_lookup_is_charged_to_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
