#include "unit.h"

#include "api/sandbox_secret.h"
#include "controller/resource/decide.h"
#include "gateway/routing/key_decide.h"
#include "test/unit/support/virtual_process.h"

#define NOW 10000

static const struct sandbox_secret secret = {.key = {(char[]){"0123456789abcdef0123456789abcdef"}, 32}, .id = "first"};

static struct resource sandbox_named(const char *pool_key, const char *id, struct sandbox *sandbox)
{
    return (struct resource){.pool_key = (char *)pool_key, .key = (char *)id, .sandbox = sandbox};
}

/* Pods, KeyedResources and clients keep these. The values were worked out with Python's hmac and cryptography. */
TEST(what_is_derived_from_the_secret_stays_as_released)
{
    struct sandbox sandbox = {.owner = "ci", .variables = "dHdlbHZlIGJ5dGVzXsWXY1MOQ2wfSET11T9tMTOaTe86Yv7aaA=="};
    struct resource resource = sandbox_named("team/box", "abc", &sandbox);
    const struct pod pod = {.pool_key = (char *)"team/box", .agent = &(struct pod_agent){"app", "first", "nonce"}};
    struct agent_credential credential;
    AUTO_BUFFER struct buffer variables = {0};
    assert_string_equal(sandbox_secret_token(&secret, &resource).text,
                        "8a5a5be03f99656015f32d7e3304946b463f65276411bfefa5424f7266eb3d32");
    assert_true(sandbox_secret_credential(&secret, &pod, &credential));
    assert_string_equal(credential.text, "336a8370fbe2a112726ce69b038e25cb0fdc7c8d1e5bea0f16f6f811ec76dae9");
    assert_true(sandbox_secret_unseal(&secret, &resource, &variables));
    assert_string_equal(variables.data, "{\"A\":\"b\"}");
}

TEST(sealed_variables_open_only_for_their_own_sandbox)
{
    struct process *process = virtual_process_new(1);
    AUTO_FREE char *sealed = sandbox_secret_seal(process, &secret, "team/box", "abc", "ci", SLICE("{}"));
    virtual_process_free(process);
    struct sandbox own = {.owner = "ci", .variables = sealed};
    struct sandbox others = {.owner = "lab", .variables = sealed};
    const struct resource copies[] = {sandbox_named("else/box", "abc", &own), sandbox_named("team/box", "abd", &own),
                                      sandbox_named("team/box", "abc", &others)};
    const struct resource resource = sandbox_named("team/box", "abc", &own);
    AUTO_BUFFER struct buffer out = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(copies); i++)
        assert_false(sandbox_secret_unseal(&secret, &copies[i], &out));
    assert_true(sandbox_secret_unseal(&secret, &resource, &out));
    sealed[20] = sealed[20] == 'A' ? 'B' : 'A';
    assert_false(sandbox_secret_unseal(&secret, &resource, &out));
    assert_string_equal(out.data, "{}");
}

TEST(quantities_are_rounded_up)
{
    static const struct {
        const char *json;
        double unit;
        int count;
    } rows[] = {{"\"500m\"", 1, 1},   {"2", 1, 2},           {"\"1.5Gi\"", 1 << 20, 1536}, {"\"1G\"", 1 << 20, 954},
                {"\"1e3\"", 1, 1000}, {"\"64k\"", 1, 64000}, {"\"8Ei\"", 1, INT32_MAX},    {"\"much\"", 1, 0}};
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
        AUTO_JSON cJSON *json = json_parse(slice_of(rows[i].json));
        assert_int_equal(quantity_in(json, rows[i].unit), rows[i].count);
    }
}

static const struct pool pool = {.keys = {.present = true, .idle_timeout = 1, .max_lifetime = NEVER},
                                 .sandbox = {true, NULL, &(struct api_key){(char *)"ci"}, 1, MINUTE}};

#define READY RESOURCE_READY, .epoch = 7, .bound_at = 1, .ready = {true, true, (char *)"Bound", (char *)""}
#define ON_DISK .volume = (char *)"disk"
#define STOPS(state) RESOURCE_STOP_SANDBOX, .sandbox_state = (state)

TEST(the_controller_never_starts_a_sandbox_again_without_its_files)
{
    static const struct binding_view bound = {.epoch = 7, .recorded = true, .instance_ready = true};
    static const struct binding_view restarted = {.epoch = 7, .recorded = true, .app = APP_RESTARTED};
    static const struct binding_view leaving = {.epoch = 7, .recorded = true, .leaving = true};
    static const struct binding_view missing = {.epoch = 7, .missing = true};
    static const struct sandbox running = {.ends_at = NOW + 1};
    static const struct sandbox due = {.ends_at = NOW, .pauses_at_timeout = true};
    static const struct sandbox due_to_end = {.ends_at = NOW};
    static const struct sandbox paused = {SANDBOX_PAUSED};
    static const struct sandbox ended = {SANDBOX_ENDED};
    static const struct {
        const struct sandbox *sandbox;
        struct resource_status status;
        struct resource_view view;
        struct resource_step step;
    } rows[] = {
        {&running, {READY}, {.binding = &bound}, {RESOURCE_WAIT}},
        {&due, {READY}, {.binding = &bound, .held = true}, {STOPS(SANDBOX_ENDED)}},
        {&due, {READY, ON_DISK}, {.binding = &bound, .volume.name = "disk"}, {STOPS(SANDBOX_PAUSED)}},
        {&due_to_end, {READY, ON_DISK}, {.binding = &bound, .volume.name = "disk"}, {STOPS(SANDBOX_ENDED)}},
        {&due_to_end, {RESOURCE_PENDING, .epoch = 7, ON_DISK}, {.volume.name = "disk"}, {STOPS(SANDBOX_PAUSED)}},
        {&due_to_end, {READY, ON_DISK}, {.binding = &missing}, {STOPS(SANDBOX_PAUSED)}},
        {&due_to_end,
         {READY, ON_DISK},
         {.binding = &bound, .volume.name = "disk", .pool_invalid = true},
         {STOPS(SANDBOX_PAUSED)}},
        {&due_to_end, {RESOURCE_PENDING}, {.volume.name = "disk"}, {STOPS(SANDBOX_PAUSED)}},
        {&due_to_end, {RESOURCE_PENDING}, {.volume.unknown = true}, {RESOURCE_QUEUE}},
        {&due_to_end, {RESOURCE_PENDING}, {.volume.absent = true}, {STOPS(SANDBOX_ENDED)}},
        {&running, {READY}, {0}, {STOPS(SANDBOX_ENDED)}},
        {&running, {READY}, {.binding = &restarted}, {STOPS(SANDBOX_ENDED)}},
        {&running, {READY}, {.binding = &leaving}, {STOPS(SANDBOX_ENDED)}},
        {&running, {READY, ON_DISK}, {.binding = &restarted, .volume.name = "disk"}, {RESOURCE_RECLAIM}},
        {&running, {READY, ON_DISK}, {.binding = &missing, .volume.mount = MOUNT_OUTDATED}, {RESOURCE_WAIT}},
        {&running, {RESOURCE_PENDING, ON_DISK}, {.volume.absent = true}, {STOPS(SANDBOX_ENDED)}},
        {&paused, {RESOURCE_RELEASED, ON_DISK}, {.volume.absent = true}, {STOPS(SANDBOX_ENDED)}},
        {&paused, {RESOURCE_RELEASED, ON_DISK}, {.volume.unknown = true}, {RESOURCE_WAIT}},
        {&paused, {RESOURCE_RELEASED, ON_DISK}, {.volume.unusable = true, .held = true}, {RESOURCE_WAIT}},
        {&ended, {RESOURCE_CLOSING}, {.volume.unknown = true}, {RESOURCE_WRITE_STATUS}},
        {&ended, {RESOURCE_CLOSING}, {.volume = {.name = "disk", .disposable = true}}, {RESOURCE_DISCARD_VOLUME}},
        {&ended, {RESOURCE_RELEASED}, {.held = true}, {RESOURCE_DELETE}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
        struct resource resource = {.sandbox = (struct sandbox *)rows[i].sandbox, .status = rows[i].status};
        struct resource_view view = rows[i].view;
        view.resource = &resource;
        view.pool = &pool;
        struct resource_step step = resource_decide(&view, NOW);
        if (step.action != rows[i].step.action || step.sandbox_state != rows[i].step.sandbox_state)
            fail_msg("row %zu: action %d, state %d", i, step.action, step.sandbox_state);
    }
}

TEST(a_request_resumes_a_sandbox_only_once_its_processes_have_been_given_up)
{
    struct sandbox sandbox = {SANDBOX_PAUSED, "ci", .resumes_on_request = true};
    struct resource resource = sandbox_named("team/box", "abc", &sandbox);
    const struct key_view view = {"abc", &pool, &resource, .now = NOW, .waiting = true};
    struct refusal refusal;
    resource.status.phase = RESOURCE_READY;
    assert_int_equal(key_decide(&view, &refusal).action, KEY_REST);
    resource.status.phase = RESOURCE_CLOSING;
    assert_int_equal(key_decide(&view, &refusal).action, KEY_RESUME);
    assert_int_equal(key_decide(&view, &refusal).renew_to, NOW + MINUTE);
    sandbox.state = SANDBOX_ENDED;
    assert_int_equal(key_decide(&view, &refusal).verdict, KEY_REFUSE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_derived_from_the_secret_stays_as_released),
        cmocka_unit_test(sealed_variables_open_only_for_their_own_sandbox),
        cmocka_unit_test(quantities_are_rounded_up),
        cmocka_unit_test(the_controller_never_starts_a_sandbox_again_without_its_files),
        cmocka_unit_test(a_request_resumes_a_sandbox_only_once_its_processes_have_been_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
