/* The client, execs, informers and the election, on the stub API server and a virtual clock. */
#include "test/unit/unit.h"

#include "base/text.h"
#include "informer/freshness.h"
#include "kube/election/election.h"
#include "kube/election/lease.h"
#include "kube/exec/exec.h"
#include "test/unit/support/stub_api.h"
#include "test/unit/support/virtual_process.h"

static const struct object_type maps = {"v1", "ConfigMap", "configmaps", sizeof(struct object)};

static struct process *process;
static struct stub_api *api;
static bool leading;
static struct {
    int count;
    int outcome, exit_code;
    bool repeated, failed;
} heard;

static bool is_leading(UNUSED const struct kube_fence *fence)
{
    return leading;
}

static const struct kube_fence fence = {is_leading};

static int set_up(UNUSED void **state)
{
    process = virtual_process_new(1);
    api = stub_api_new(process);
    leading = true;
    memset(&heard, 0, sizeof heard);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    stub_api_free(api);
    virtual_process_free(process);
    return 0;
}

static void pass(duration length)
{
    virtual_process_advance(process, length);
}

static void on_response(UNUSED void *context, const struct kube_response *response)
{
    heard.count++;
    heard.outcome = (int)response->outcome;
    heard.repeated = response->repeated;
}

static void send_create(void)
{
    AUTO_JSON cJSON *body = object_new_json(&maps, "n", "a");
    kube_send(stub_api_client(api), &(struct kube_request){KUBE_CREATE, &maps, "n", .body = body, .fence = &fence},
              on_response, NULL);
    pass(0);
}

static struct stub_request *the_create(void)
{
    return stub_api_request(api, "POST", "/api/v1/namespaces/n/configmaps");
}

static void put(const char *name)
{
    stub_api_put(api, &maps, "{'metadata': {'namespace': 'n', 'name': '%s', 'labels': {'kept': ''}}}", name);
}

static struct informer *start_informer(void)
{
    struct informer *informer = informer_start(stub_api_client(api), &(struct informer_options){&maps, "n", "kept"});
    pass(0);
    assert_true(informer_synced(informer));
    return informer;
}

TEST(a_write_whose_answer_is_lost_is_sent_again_and_says_so)
{
    send_create();
    stub_api_fail(the_create(), "connection reset");
    pass(0);
    assert_null(the_create());
    pass(100);
    stub_api_commit(the_create());
    pass(0);
    assert_int_equal(heard.count, 1);
    assert_int_equal(heard.outcome, KUBE_OK);
    assert_true(heard.repeated);
    assert_non_null(stub_api_object(api, &maps, "n/a"));
}

TEST(a_fence_that_closes_stops_the_repeat)
{
    send_create();
    stub_api_answer(the_create(), 429, "");
    leading = false;
    pass(SECOND);
    assert_null(the_create());
    assert_int_equal(heard.outcome, KUBE_FENCED);
    assert_false(heard.repeated);
}

TEST(a_silent_server_ends_a_call_when_its_patience_is_over)
{
    send_create();
    pass(10 * SECOND - 1);
    assert_int_equal(heard.count, 0);
    pass(1);
    assert_int_equal(heard.outcome, KUBE_UNAVAILABLE);
    assert_true(heard.repeated);
}

static void on_exec_done(UNUSED void *context, const struct kube_exec_result *result)
{
    heard.outcome = (int)result->outcome;
    heard.exit_code = result->exit_code;
}

static struct stub_exec *start_exec(void)
{
    kube_exec_start(stub_api_client(api),
                    &(struct kube_exec_request){"n", "p", "c", (const char *const[]){"cat", "-", NULL}, slice_of("in"),
                                                &fence, .done = on_exec_done});
    pass(0);
    return stub_api_exec(api, "p");
}

TEST(an_exec_exits_is_lost_or_never_starts)
{
    struct stub_exec *exec = start_exec();
    assert_string_equal(exec->command, "cat -");
    assert_string_equal(exec->input.data, "in");
    stub_api_exec_exit(exec, "out", 3);
    pass(0);
    assert_int_equal(heard.outcome, KUBE_EXEC_EXITED);
    assert_int_equal(heard.exit_code, 3);

    stub_api_exec_fail(start_exec(), "connection reset");
    pass(0);
    assert_int_equal(heard.outcome, KUBE_EXEC_LOST);

    leading = false;
    assert_null(start_exec());
    assert_int_equal(heard.outcome, KUBE_EXEC_NOT_STARTED);
}

TEST(an_informer_follows_its_selector_across_watches)
{
    put("a");
    struct informer *informer = start_informer();
    pass(HOUR);
    put("b");
    stub_api_patch(api, &maps, "n/a", "{'metadata': {'labels': {'kept': null}}}");
    pass(0);
    assert_null(informer_get(informer, "n/a"));
    assert_non_null(informer_get(informer, "n/b"));
    informer_free(informer);
}

TEST(an_informer_lists_again_after_410)
{
    put("a");
    struct informer *informer = start_informer();
    stub_api_pause_watches(api, true);
    stub_api_remove(api, &maps, "n/a");
    put("b");
    stub_api_compact(api);
    pass(SECOND);
    assert_non_null(informer_get(informer, "n/a"));

    stub_api_pause_watches(api, false);
    pass(SECOND);
    assert_null(informer_get(informer, "n/a"));
    assert_non_null(informer_get(informer, "n/b"));
    informer_free(informer);
}

TEST(a_long_list_is_applied_in_steps_though_no_time_passes)
{
    for (int i = 0; i < 300; i++)
        put(log_number(i).text);
    struct informer *informer = informer_start(stub_api_client(api), &(struct informer_options){&maps});
    for (int turn = 0; turn < 100 && !informer_count(informer); turn++)
        timers_fire_due(process);
    assert_in_range(informer_count(informer), 1, 299);
    assert_false(informer_synced(informer));
    pass(0);
    assert_int_equal(informer_count(informer), 300);
    assert_true(informer_synced(informer));
    informer_free(informer);
}

static void on_elected(UNUSED void *context, UNUSED int64_t handed_on)
{
    heard.count++;
}

static int64_t keep_number(UNUSED void *context, int64_t stored, UNUSED bool releasing)
{
    return stored;
}

TEST(a_standby_sees_a_release_on_its_watch_and_takes_over)
{
    stub_api_put(api, &lease_type,
                 "{'metadata': {'namespace': 'n', 'name': 'l'}, 'spec': {'holderIdentity': 'other'}}");
    struct election *election =
        election_start(stub_api_client(api), &(struct election_options){"n", "l", .elected = on_elected,
                                                                        .hand_on = keep_number, .host_name = "me"});
    pass(0);
    stub_api_commit(stub_api_request(api, "GET", "/leases/l"));
    pass(5 * SECOND);
    assert_null(stub_api_request(api, NULL, NULL));

    stub_api_patch(api, &lease_type, "n/l", "{'spec': {'holderIdentity': '', 'leaseDurationSeconds': 1}}");
    pass(0);
    stub_api_commit(stub_api_request(api, "PATCH", "/leases/l"));
    pass(0);
    assert_int_equal(heard.count, 1);
    assert_true(election_leading(election));
    const cJSON *holder = json_at(stub_api_object(api, &lease_type, "n/l"), "spec", "holderIdentity");
    assert_true(text_has_prefix(json_string(holder, ""), "me_"));
    election_free(election);
}

static void on_fresh(UNUSED void *context, const char *failure)
{
    heard.count++;
    heard.failed = failure != NULL;
}

TEST(a_wait_for_now_ends_only_when_the_cache_has_caught_up)
{
    struct informer *informer = start_informer();
    stub_api_pause_watches(api, true);
    put("a");
    freshness_wait_now(informer, FRESHNESS_DEADLINE, on_fresh, NULL);
    pass(SECOND);
    assert_int_equal(heard.count, 0);

    /* The watches stay silent, so a list must bring the object. */
    pass(2 * SECOND);
    assert_int_equal(heard.count, 1);
    assert_false(heard.failed);
    assert_non_null(informer_get(informer, "n/a"));
    informer_free(informer);
}

#define ON_STUB(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_STUB(a_write_whose_answer_is_lost_is_sent_again_and_says_so),
        ON_STUB(a_fence_that_closes_stops_the_repeat),
        ON_STUB(a_silent_server_ends_a_call_when_its_patience_is_over),
        ON_STUB(an_exec_exits_is_lost_or_never_starts),
        ON_STUB(an_informer_follows_its_selector_across_watches),
        ON_STUB(an_informer_lists_again_after_410),
        ON_STUB(a_long_list_is_applied_in_steps_though_no_time_passes),
        ON_STUB(a_standby_sees_a_release_on_its_watch_and_takes_over),
        ON_STUB(a_wait_for_now_ends_only_when_the_cache_has_caught_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
