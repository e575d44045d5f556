#include "unit.h"

#include "base/address.h"
#include "base/text.h"
#include "controller/handler/admission.h"
#include "controller/handler/handler_client.h"
#include "controller/handler/probe.h"
#include "controller/pod_client.h"
#include "net/kernel.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define ACCEPTED "HTTP/1.1 202 \r\nLocation: /jobs/1\r\nContent-Length: 0\r\n\r\n"
/* At the end of an answer: closes the connection. */
#define THEN_CLOSE "\a"

/* A peer on loopback that gives one answer after the other, each to one request. */
static struct {
    const char *const *answers;
    int listener, port;
    pthread_t thread;
    atomic_int connections, closes;
    struct buffer heard;
} peer;

static struct loop *loop;
static struct runtime runtime;
static bool leading;

static void *serve(UNUSED void *argument)
{
    for (int socket; (socket = accept(peer.listener, NULL, NULL)) >= 0; close(socket), peer.closes++) {
        char bytes[4096];
        ssize_t count;
        peer.connections++;
        while ((count = read(socket, bytes, sizeof bytes)) > 0 && *peer.answers) {
            const char *answer = *peer.answers++;
            buffer_append(&peer.heard, bytes, (size_t)count);
            if (write(socket, answer, strcspn(answer, THEN_CLOSE)) < 0 || strstr(answer, THEN_CLOSE))
                break;
        }
    }
    return NULL;
}

static void peer_start(const char *const *answers)
{
    union address address;
    address_from_ip("127.0.0.1", 0, &address);
    peer.answers = answers;
    peer.connections = peer.closes = 0;
    peer.listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(peer.listener, &address.any, sizeof address.v4), 0);
    assert_int_equal(listen(peer.listener, 8), 0);
    assert_int_equal(getsockname(peer.listener, &address.any, &(socklen_t){sizeof address}), 0);
    peer.port = address_port(&address);
    buffer_free(&peer.heard);
    pthread_create(&peer.thread, NULL, serve, NULL);
}

static void peer_stop(void)
{
    loop_flush(loop);
    shutdown(peer.listener, SHUT_RDWR);
    pthread_join(peer.thread, NULL);
    close(peer.listener);
}

static bool is_open(UNUSED const struct kube_fence *fence)
{
    return leading;
}

struct seen {
    enum call_outcome outcome;
    char text[600];
};

static void on_result(void *context, const struct call_result *result)
{
    struct seen *seen = context;
    seen->outcome = result->outcome;
    snprintf(seen->text, sizeof seen->text, "%s",
             result->message ? result->message : output_bytes(result->output).data);
    loop_stop(loop);
}

static void ignore_location(UNUSED void *context, UNUSED const char *location)
{
}

static struct seen call_peer(struct call_request request)
{
    struct pod pod = {.object = {.uid = "uid", .namespace = "space", .references = 1},
                      .pool_key = (char[]){"space/pool"},
                      .ip = (char[]){"127.0.0.1"}};
    struct handler handler = {.kind = HANDLER_HTTP, .path = (char[]){"/a b\r\n"}, .port = peer.port};
    struct seen seen = {0};
    request.pod = &pod;
    request.handler = &handler;
    request.facts.call = "task";
    struct handler_client *client = handler_client_new(&runtime);
    handler_call(client, &request, on_result, &seen);
    loop_run(loop);
    handler_client_free(client);
    return seen;
}

TEST(answers_become_outcomes)
{
    AUTO_FREE char *long_head = text_format("HTTP/1.1 200 OK\r\nX: x%70000s\r\n\r\n", "x");
    const struct {
        const char *answers[5];
        enum call_outcome outcome;
        const char *text;
    } cases[] = {
        {{OK}, CALL_SUCCEEDED, "ok"},
        {{"HTTP/1.1 103 Hints\r\n\r\n" OK}, CALL_SUCCEEDED, "ok"},
        {{"HTTP/1.0 200 OK\r\n\r\nto the end" THEN_CLOSE}, CALL_SUCCEEDED, "to the end"},
        {{"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"}, CALL_SUCCEEDED, "ab"},
        {{"HTTP/1.1 302 Found\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n"}, CALL_FAILED, "status 302"},
        {{"HTTP/1.1 101 \r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n"}, CALL_FAILED, "status 101"},
        {{THEN_CLOSE}, CALL_LOST, "closed before a whole answer"},
        {{"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok" THEN_CLOSE}, CALL_LOST, "closed before a whole answer"},
        {{"SSH-2.0\r\n"}, CALL_LOST, "not HTTP"},
        {{long_head}, CALL_LOST, "larger than 64 KiB"},
        {{"HTTP/1.1 202 \r\nContent-Length: 2\r\n\r\nok"}, CALL_SUCCEEDED, "ok"},
        {{ACCEPTED, ACCEPTED, THEN_CLOSE, OK}, CALL_SUCCEEDED, "ok"},
        {{"HTTP/1.1 202 \r\nLocation: //elsewhere/1\r\nContent-Length: 0\r\n\r\n"}, CALL_LOST, "not a path"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        peer_start(cases[i].answers);
        struct seen seen = call_peer((struct call_request){.patience = MINUTE, .trace.accepted = ignore_location});
        peer_stop();
        if (seen.outcome != cases[i].outcome || !strstr(seen.text, cases[i].text))
            fail_msg("case %zu: outcome %d, %s", i, seen.outcome, seen.text);
        assert_int_equal(peer.connections, peer.answers - cases[i].answers);
        assert_null(strstr(peer.heard.data + 1, "POST"));
    }
}

TEST(work_that_ended_since_the_last_poll_has_not_timed_out)
{
    const char *patient = "HTTP/1.1 202 \r\nLocation: /jobs/1\r\nRetry-After: 30\r\nContent-Length: 0\r\n\r\n";
    struct call_request request = {.timeout = SECOND, .trace.accepted = ignore_location};
    peer_start((const char *[]){patient, OK, patient, patient, OK, NULL});
    assert_int_equal(call_peer(request).outcome, CALL_SUCCEEDED);
    assert_int_equal(call_peer(request).outcome, CALL_TIMED_OUT);
    peer_stop();
    assert_non_null(strstr(peer.heard.data, "DELETE /jobs/1 "));
}

TEST(users_text_stays_text)
{
    peer_start((const char *[]){OK, NULL});
    call_peer((struct call_request){.facts = {.key = "é\r\nX: 1", .shards = 2}, .payload = slice_of("body")});
    peer_stop();
    assert_true(text_has_prefix(peer.heard.data, "POST /a%20b%0D%0A HTTP/1.1\r\n"));
    assert_non_null(strstr(peer.heard.data, "\r\nBerth-Key: %C3%A9%0D%0AX%3A%201\r\n"));
    assert_non_null(strstr(peer.heard.data, "\r\nBerth-Shard: 0\r\nBerth-Shards: 2\r\n"));
    assert_null(strstr(peer.heard.data, "Berth-Epoch"));
}

TEST(a_kept_connection_is_used_again_but_never_repeats_a_call)
{
    struct call_request request = {.keep_connection = true, .patience = MINUTE};
    peer_start((const char *[]){OK, OK THEN_CLOSE, OK, THEN_CLOSE, OK "junk", OK, NULL});
    assert_int_equal(call_peer(request).outcome, CALL_SUCCEEDED);
    assert_int_equal(call_peer(request).outcome, CALL_SUCCEEDED);
    assert_int_equal(peer.connections, 1);
    /* The loop is not running, so only the look before the send can find that this one has closed. */
    while (!peer.closes)
        usleep(1000);
    assert_int_equal(call_peer(request).outcome, CALL_SUCCEEDED);
    assert_int_equal(call_peer(request).outcome, CALL_LOST);
    assert_int_equal(call_peer(request).outcome, CALL_SUCCEEDED);
    assert_int_equal(call_peer(request).outcome, CALL_SUCCEEDED);
    assert_int_equal(peer.connections, 4);

    leading = false;
    assert_int_equal(call_peer(request).outcome, CALL_NOT_STARTED);
    assert_int_equal(call_peer(request).outcome, CALL_NOT_STARTED);
    leading = true;
    peer_stop();
    assert_int_equal(call_peer((struct call_request){.patience = 50}).outcome, CALL_NOT_STARTED);
}

static void on_passed(UNUSED void *context)
{
    loop_stop(loop);
}

TEST(a_probe_goes_on_until_the_status_is_from_200_to_399)
{
    const char *answers[] = {THEN_CLOSE, "HTTP/1.1 503 \r\n\r\n", "HTTP/1.1 400 \r\n\r\n", "HTTP/1.1 399 \r\n\r\n",
                             NULL};
    peer_start(answers);
    probe_start(&runtime, "127.0.0.1", &(struct pool_probe){peer.port, (char[]){"/ready"}}, on_passed, NULL);
    loop_run(loop);
    peer_stop();
    assert_null(*peer.answers);

    peer_start(answers);
    probe_start(&runtime, "127.0.0.1", &(struct pool_probe){.port = peer.port}, on_passed, NULL);
    loop_run(loop);
    peer_stop();
    assert_int_equal(peer.heard.length, 0);
}

TEST(output_keeps_its_end_as_valid_text)
{
    const struct {
        const char *given, *kept;
        bool truncated;
    } cases[] = {
        {"", "", false},           {"123456", "123456", false}, {"0123456789abcdefghij", "efghij", true},
        {"é12345", "12345", true}, {"\x80z", "\ufffdz", false}, {"\xff\xffz", "\ufffdz", true},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct output output = {.limit = 6};
        for (const char *at = cases[i].given; *at; at++) {
            output_append(&output, (struct slice){at, 1});
            assert_true(output.kept.length <= 12);
        }
        bool truncated;
        AUTO_FREE char *text = output_text(&output, 6, &truncated);
        assert_string_equal(text, cases[i].kept);
        assert_int_equal(truncated, cases[i].truncated);
        output_clear(&output);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_become_outcomes),
        cmocka_unit_test(work_that_ended_since_the_last_poll_has_not_timed_out),
        cmocka_unit_test(users_text_stays_text),
        cmocka_unit_test(a_kept_connection_is_used_again_but_never_repeats_a_call),
        cmocka_unit_test(a_probe_goes_on_until_the_status_is_from_200_to_399),
        cmocka_unit_test(output_keeps_its_end_as_valid_text),
    };
    signal(SIGPIPE, SIG_IGN);
    leading = true;
    loop = loop_new();
    AUTO_FREE struct socket_driver *sockets = kernel_sockets_new(loop);
    struct pod_client *client = pod_client_new(loop_process(loop), sockets);
    runtime = (struct runtime){loop_process(loop), pod_client_http(client), .fence = &(struct kube_fence){is_open}};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pod_client_free(client);
    loop_free(loop);
    buffer_free(&peer.heard);
    return failures;
}
