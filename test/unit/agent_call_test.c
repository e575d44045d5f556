/* Calls through an agent that follows a script, on a virtual clock. */
#include "stub_cluster.h"

#include "api/agent_run.h"
#include "controller/handler/handler_client.h"
#include "controller/runtime/sandbox_setup.h"
#include "http/client.h"

#include <stdio.h>

/* What the agent does with one request. The last reply of a script is repeated. */
struct reply {
    int status;       /* 0 for no head */
    const char *body; /* NULL for an answer that does not end */
    enum http_failure failure;
};

#define REPORT(text) \
    { \
        200, text \
    }
#define RUNNING \
    { \
        200 \
    }
#define SILENT \
    { \
        .failure = HTTP_FAILURE_NONE \
    }
#define BROKEN \
    { \
        .failure = HTTP_FAILURE_BROKEN_OFF \
    }
#define REFUSED \
    { \
        .failure = HTTP_FAILURE_REFUSED \
    }

struct scripted_stream {
    struct http_stream interface;
    struct reply reply;
    struct http_head head;
    struct timer answer;
    bool sent, read;
};

static const struct reply *script;
static size_t replies_left;
static struct buffer methods, removed;
static struct handler_client *client;
static bool leading;

static struct {
    bool ended, may_still_run;
    enum call_outcome outcome;
    char text[600];
} seen;

static bool stream_read(struct http_stream *interface, struct http_part *part)
{
    struct scripted_stream *stream = (struct scripted_stream *)interface;
    if (!stream->sent || stream->read || !stream->reply.status)
        return false;
    stream->read = true;
    stream->head.status = stream->reply.status;
    *part = (struct http_part){&stream->head, slice_of(stream->reply.body), .end = stream->reply.body != NULL};
    return true;
}

static void stream_write(struct http_stream *interface, const struct http_part *part)
{
    struct scripted_stream *stream = (struct scripted_stream *)interface;
    assert_int_equal(http_head_find(part->head, SLICE("Berth-Credential")).length, 64);
    buffer_printf(&methods, "%.*s ", (int)part->head->method.length, part->head->method.data);
    struct slice ids = http_head_find(part->head, SLICE(AGENT_FIELD_REMOVE));
    if (ids.length)
        buffer_printf(&removed, "%.*s;", (int)ids.length, ids.data);
    stream->sent = true;
    timer_start(&stream->answer, 1);
}

static struct http_stream_status stream_status(const struct http_stream *interface)
{
    const struct scripted_stream *stream = (const struct scripted_stream *)interface;
    bool refused = stream->reply.failure == HTTP_FAILURE_REFUSED;
    return (struct http_stream_status){.failure = refused || stream->sent ? stream->reply.failure : HTTP_FAILURE_NONE,
                                       .cause = "reset",
                                       .writable = !refused};
}

static void stream_close(struct http_stream *interface, UNUSED bool discard)
{
    timer_stop(&((struct scripted_stream *)interface)->answer);
    free(interface);
}

static void on_answer(struct timer *timer)
{
    struct http_stream *stream = &container_of(timer, struct scripted_stream, answer)->interface;
    stream->changed(stream->context);
}

static struct http_stream *open_stream(UNUSED struct http_client *http, UNUSED const struct http_target *target)
{
    static const struct http_stream_calls calls = {stream_read, stream_write, .status = stream_status,
                                                   .close = stream_close};
    struct scripted_stream *stream = memory_new(struct scripted_stream);
    *stream = (struct scripted_stream){{&calls}, *script};
    timer_init(&stream->answer, process, on_answer);
    if (replies_left > 1) {
        script++;
        replies_left--;
    }
    return &stream->interface;
}

static void follow(const struct reply *replies, size_t count)
{
    script = replies;
    replies_left = count;
    buffer_free(&methods);
    buffer_free(&removed);
    seen.ended = false;
}

static void on_result(UNUSED void *context, const struct call_result *result)
{
    seen.ended = true;
    seen.outcome = result->outcome;
    seen.may_still_run = result->may_still_run;
    snprintf(seen.text, sizeof seen.text, "%s", result->message ? result->message : output_bytes(result->output).data);
}

enum manner { TRACED, UNTRACED, ATTACHED, CANCELLED };

static struct call *begin(enum manner manner)
{
    char *command[] = {(char[]){"true"}, NULL};
    struct handler handler = {HANDLER_EXEC, .command = command, .container = (char[]){"app"}, .direct = true};
    struct call_request request = {cached_pod("box"),  &handler,
                                   {"task"},           .timeout = 5 * MINUTE,
                                   .patience = SECOND, .trace.id = manner == UNTRACED ? NULL : "id"};
    return (manner == ATTACHED ? handler_attach : handler_call)(client, &request, on_result, NULL);
}

#define SCRIPT(...) (const struct reply[]){__VA_ARGS__}, ARRAY_LENGTH(((const struct reply[]){__VA_ARGS__}))

TEST(answers_become_outcomes_and_a_start_that_may_have_arrived_is_not_repeated)
{
    AUTO_FREE char *flood = text_format("a\x1b[2J\xff%9000s", "z");
    const struct {
        const struct reply *replies;
        size_t count;
        const char *methods;
        enum manner manner;
        enum call_outcome outcome;
        const char *text;
        bool may_still_run;
    } cases[] = {
        {SCRIPT(REPORT("exit 0 2 0\nok")), "PUT ", TRACED, CALL_SUCCEEDED, "ok"},
        {SCRIPT(REPORT("exit 3 0 0\n")), "PUT ", TRACED, CALL_FAILED, "code 3"},
        {SCRIPT(REFUSED), "", TRACED, CALL_NOT_STARTED, "has killed it"},
        {SCRIPT(REFUSED, {429, "full"}, REPORT("exit 0 0 0\n")), "PUT PUT ", TRACED, CALL_SUCCEEDED, ""},
        {SCRIPT({401, flood}), "PUT ", TRACED, CALL_NOT_STARTED, "status 401: a?[2J?  "},
        {SCRIPT(BROKEN, REFUSED, {500, ""}, REPORT("exit 0 2 0\nok")), "PUT GET GET ", TRACED, CALL_SUCCEEDED, "ok"},
        {SCRIPT(BROKEN, REPORT("unknown 0 0 0\n")), "PUT GET ", TRACED, CALL_LOST, "no result"},
        {SCRIPT(BROKEN, REPORT("forgotten 0 0 0\n")), "PUT GET ", TRACED, CALL_LOST, "was restarted", true},
        {SCRIPT(BROKEN, REFUSED), "PUT ", TRACED, CALL_LOST, "has killed it", true},
        {SCRIPT(REPORT("exit 0 9 0\nshort")), "PUT ", TRACED, CALL_LOST, "malformed", true},
        {SCRIPT(REPORT(flood)), "PUT ", TRACED, CALL_LOST, "malformed", true},
        {SCRIPT(RUNNING, REPORT("stopped 0 0 0\n")), "PUT POST ", TRACED, CALL_TIMED_OUT, "within 5m"},
        {SCRIPT(SILENT), "PUT POST ", TRACED, CALL_TIMED_OUT, "within 5m", true},
        {SCRIPT(RUNNING), "PUT POST ", TRACED, CALL_TIMED_OUT, "within 5m", true},
        {SCRIPT(BROKEN, REPORT("stopped 0 0 0\n")), "PUT POST ", UNTRACED, CALL_LOST, "broke off"},
        {SCRIPT(REPORT("expired 143 0 0\n")), "GET ", ATTACHED, CALL_TIMED_OUT, "within 5m"},
        {SCRIPT(REFUSED), "", CANCELLED, CALL_CANCELLED, ""},
        {SCRIPT(SILENT, REPORT("unknown 0 0 0\n")), "PUT POST ", CANCELLED, CALL_CANCELLED, ""},
        {SCRIPT(RUNNING, REPORT("exit 0 2 0\nok")), "PUT POST ", CANCELLED, CALL_SUCCEEDED, "ok"},
        {SCRIPT(RUNNING, REPORT("forgotten 0 0 0\n")), "PUT POST ", CANCELLED, CALL_CANCELLED, "", true},
        {SCRIPT(RUNNING, REFUSED), "PUT ", CANCELLED, CALL_CANCELLED, "", true},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        follow(cases[i].replies, cases[i].count);
        struct call *call = begin(cases[i].manner);
        virtual_process_advance(process, 5);
        if (cases[i].manner == CANCELLED)
            call_cancel(call);
        for (int second = 0; !seen.ended && second < 320; second++)
            virtual_process_advance(process, SECOND);
        if (!seen.ended || seen.outcome != cases[i].outcome || seen.may_still_run != cases[i].may_still_run ||
            !strstr(seen.text, cases[i].text) || !text_equal(buffer_slice(&methods).data, cases[i].methods))
            fail_msg("case %zu: outcome %d after %s: %s", i, seen.outcome, buffer_slice(&methods).data, seen.text);
    }
    assert_null(stub_api_exec(api, NULL));
}

TEST(a_call_waits_for_a_container_that_restarts)
{
    follow(SCRIPT(BROKEN, REFUSED));
    begin(TRACED);
    stub_api_patch(api, &pod_type, "n/box",
                   "{'status': {'containerStatuses': [{'name': 'app', 'state': {'waiting': {}}}]}}");
    virtual_process_advance(process, MINUTE);
    assert_false(seen.ended);
    follow(SCRIPT(REPORT("unknown 0 0 0\n")));
    set_pod_ready("box", true);
    virtual_process_advance(process, 2 * SECOND);
    assert_true(seen.ended && seen.outcome == CALL_LOST && !seen.may_still_run);
}

TEST(nothing_is_sent_through_a_closed_fence_or_without_the_secret)
{
    follow(SCRIPT(REPORT("exit 0 0 0\n")));
    leading = false;
    begin(TRACED);
    virtual_process_advance(process, 5);
    assert_true(seen.ended && seen.outcome == CALL_NOT_STARTED && !methods.length);
    leading = true;

    struct sandbox_setup *setup = runtime.sandbox_setup;
    runtime.sandbox_setup = NULL;
    seen.ended = false;
    struct call *call = begin(TRACED);
    virtual_process_advance(process, 5 * SECOND);
    assert_false(seen.ended || call_may_have_started(call));
    runtime.sandbox_setup = setup;
    virtual_process_advance(process, 2 * SECOND);
    assert_true(seen.ended && seen.outcome == CALL_SUCCEEDED);
}

TEST(old_records_go_with_the_next_start_or_by_a_request_of_their_own)
{
    follow(SCRIPT(REPORT("exit 0 0 0\n")));
    handler_remove_record(client, cached_pod("box"), "app", "a");
    handler_remove_record(client, cached_pod("box"), "app", "b");
    begin(TRACED);
    handler_remove_record(client, cached_pod("box"), "app", "c");
    virtual_process_advance(process, MINUTE);
    assert_string_equal(methods.data, "PUT DELETE ");
    assert_string_equal(removed.data, "a b;c;");
    assert_null(stub_api_exec(api, NULL));
}

TEST(a_handler_in_another_container_is_an_exec)
{
    struct handler handler = {HANDLER_EXEC, .container = (char[]){"sidecar"}, .direct = true};
    assert_false(handler_has_record(&handler, cached_pod("box")));
    handler.container = (char[]){"app"};
    assert_true(handler_has_record(&handler, cached_pod("box")));
}

static void ignore_change(UNUSED void *context)
{
}

static bool is_open(UNUSED const struct kube_fence *fence)
{
    return leading;
}

static int set_up(UNUSED void **state)
{
    static struct http_client http = {open_stream};
    static const struct kube_fence fence = {is_open};
    cluster_up();
    leading = true;
    runtime.fence = &fence;
    runtime.pod_client = &http;
    AUTO_FREE char *spec = text_format("'keys': {}, 'sandbox': {'apiKeys': [{'name': 'a', 'sha256': '%064d'}]}", 0);
    put_pool("boxes", "image", spec);
    runtime.sandbox_setup = sandbox_setup_start(&runtime, ignore_change, NULL);
    pass_time(SECOND);
    put_ready_pod("boxes", "box");
    stub_api_patch(api, &pod_type, "n/box", "{'metadata': {'annotations': {'" ANNOTATION_AGENT "': 'app/%s/nonce'}}}",
                   runtime_sandbox_secret(&runtime)->id);
    settle();
    client = handler_client_new(&runtime);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    handler_client_free(client);
    writer_free(runtime.writer);
    sandbox_setup_free(runtime.sandbox_setup);
    cluster_down();
    follow(NULL, 0);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_become_outcomes_and_a_start_that_may_have_arrived_is_not_repeated),
        cmocka_unit_test(a_call_waits_for_a_container_that_restarts),
        cmocka_unit_test(nothing_is_sent_through_a_closed_fence_or_without_the_secret),
        cmocka_unit_test(old_records_go_with_the_next_start_or_by_a_request_of_their_own),
        cmocka_unit_test(a_handler_in_another_container_is_an_exec),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
