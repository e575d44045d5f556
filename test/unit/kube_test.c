/* The decisions of kube/: addresses, outcomes, proxies and the Lease. */
#include "test/unit/unit.h"

#include "base/text.h"
#include "kube/auth/credentials.h"
#include "kube/config/server.h"
#include "kube/election/lease.h"
#include "kube/exec/status.h"
#include "kube/protocol.h"
#include "test/unit/support/virtual_process.h"

#include <unistd.h>

TEST(names_stay_one_segment_of_the_path)
{
    static const struct object_type pods = {"v1", "Pod", "pods"};
    static const struct {
        struct kube_request request;
        const char *target;
    } cases[] = {
        {{KUBE_GET, &pods}, "/api/v1/pods"},
        {{KUBE_CREATE, &pods, "n", "a", .query = "x=1"}, "/api/v1/namespaces/n/pods?x=1"},
        {{KUBE_UPDATE, &lease_type, "n", "a", "status"}, "/apis/coordination.k8s.io/v1/namespaces/n/leases/a/status"},
        {{KUBE_DELETE, &pods, "..", "a/b?c"}, "/api/v1/namespaces/%2E%2E/pods/a%2Fb%3Fc"},
        {{KUBE_DELETE, &pods, "n", ""}, "/api/v1/namespaces/n/pods/%20"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_BUFFER struct buffer target = {0};
        protocol_target(&target, &cases[i].request);
        assert_string_equal(target.data, cases[i].target);
    }
}

TEST(answers_have_outcomes_and_words)
{
    static const struct {
        int status;
        enum kube_outcome outcome;
        const char *body, *message;
    } cases[] = {
        {201, KUBE_OK, "{}", ""},
        {302, KUBE_INVALID, "", "HTTP 302"},
        {401, KUBE_FORBIDDEN, "{\"message\": \"Unauthorized\"}", "Unauthorized"},
        {404, KUBE_NOT_FOUND, "404 page not found\nmore", "HTTP 404: 404 page not found"},
        {409, KUBE_ALREADY_EXISTS, "{\"reason\": \"AlreadyExists\", \"message\": \"a\"}", "a"},
        {409, KUBE_CONFLICT, "{\"reason\": \"Conflict\", \"message\": \"a\"}", "a"},
        {410, KUBE_EXPIRED, "{\"message\": 5}", "HTTP 410: {\"message\": 5}"},
        {422, KUBE_INVALID, "{\"message\": \"%s\"}", "%s"},
        {429, KUBE_UNAVAILABLE, "", "HTTP 429"},
        {500, KUBE_FORBIDDEN, "{\"message\": \"failed calling webhook\"}", "failed calling webhook"},
        {500, KUBE_FORBIDDEN, "{\"message\": \"admission webhook \\\"a\\\" denied the request: no\"}",
         "admission webhook \"a\" denied the request: no"},
        {422, KUBE_INVALID, "{\"message\": \"bad value: denied the request\"}", "bad value: denied the request"},
        {504, KUBE_UNAVAILABLE, "{\"message\": \"Timeout\"}", "Timeout"},
        {504, KUBE_EXPIRED, "{\"message\": \"Too large resource version\"}", "Too large resource version"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error message = {""};
        assert_int_equal(protocol_outcome(cases[i].status, slice_of(cases[i].body), &message), cases[i].outcome);
        assert_string_equal(message.message, cases[i].message);
    }
}

TEST(an_exec_failure_that_is_not_understood_may_have_run)
{
    static const struct {
        const char *status;
        enum kube_exec_outcome outcome;
        int code;
    } cases[] = {
        {"{\"status\": \"Success\"}", KUBE_EXEC_EXITED, 0},
        {"{\"details\": {\"causes\": [{\"reason\": \"ExitCode\", \"message\": \"137\"}]}}", KUBE_EXEC_EXITED, 137},
        {"{\"details\": {\"causes\": [{\"reason\": \"ExitCode\", \"message\": \"x\"}]}}", KUBE_EXEC_LOST, -1},
        {"{\"message\": \"exec: executable file not found in $PATH\"}", KUBE_EXEC_NOT_STARTED, -1},
        {"{\"status\": \"Failure\", \"message\": \"error reading from error stream\"}", KUBE_EXEC_LOST, -1},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_JSON cJSON *status = json_parse(slice_of(cases[i].status));
        int code = -1;
        assert_int_equal(exec_status_outcome(status, &code), cases[i].outcome);
        assert_int_equal(code, cases[i].code);
    }
}

TEST(server_addresses_are_taken_apart)
{
    static const struct {
        const char *url, *tls_name, *origin, *authority, *prefix, *connect_to;
    } cases[] = {
        {"https://api.test", "", "https://api.test:443", "api.test", ""},
        {"HTTPS://[fd00::1]:6443/k8s/c-1//", "", "https://[fd00::1]:6443", "[fd00::1]:6443", "/k8s/c-1"},
        {"https://[fd00::1]", "kubernetes", "https://kubernetes:443", "[fd00::1]", "", "::[fd00::1]:443"},
        {"localhost:8001", "ignored", "http://localhost:8001", "localhost:8001", ""},
        {"ftp://api.test", ""},
        {"https://api.test:port", ""},
        {"https://api.test", "a/b"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct kube_server server = {0};
        struct error error;
        assert_int_equal(kube_server_set_url(&server, cases[i].url, cases[i].tls_name, &error), !!cases[i].origin);
        assert_true(text_equal(server.origin, cases[i].origin) && text_equal(server.authority, cases[i].authority));
        assert_true(text_equal(server.prefix, cases[i].prefix) && text_equal(server.connect_to, cases[i].connect_to));
        kube_server_free(&server);
    }
}

TEST(no_proxy_is_read_as_kubectl_reads_it)
{
    static const struct {
        const char *rules, *host;
        bool exempt;
    } cases[] = {
        {"", "api.test", false},
        {"", "127.0.0.2", true},
        {"", "::1", true},
        {"*", "api.test", true},
        {"other, TEST", "api.test", true},
        {"est", "api.test", false},
        {".api.test", "api.test", false},
        {"*.test", "api.test", true},
        {"api.test:443", "api.test", true},
        {"api.test:80", "api.test", false},
        {"10.96.0.0/12", "10.111.0.1", true},
        {"10.96.0.0/12", "10.112.0.1", false},
        {"10.96.0.0/99", "10.96.0.0", false},
        {"fd00::/8", "fd12::1", true},
        {"[fd00::1]:443", "fd00::1", true},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        if (proxy_exempts(cases[i].rules, cases[i].host, "443") != cases[i].exempt)
            fail_msg("%s with NO_PROXY=%s", cases[i].host, cases[i].rules);
    }
}

TEST(a_lease_is_free_once_nobody_can_be_acting_on_it)
{
    char me[] = "me";
    char other[] = "other";
    const struct {
        const struct lease *lease;
        bool vanished_if_held;
        instant free_at;
    } cases[] = {
        {NULL, false, 0},
        {NULL, true, 16000},
        {&(struct lease){.holder = other, .lasts = 60000}, false, 61000},
        {&(struct lease){.holder = me, .lasts = 15000}, false, 0},
        {&(struct lease){.released = true, .lasts = 15000, .transitions = 3}, true, 0},
        {&(struct lease){.lasts = 15000}, false, 0},
        {&(struct lease){.lasts = 15000}, true, 16000},
        {&(struct lease){.lasts = 15000, .handed_on = 5}, false, 16000},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct lease_view view = {cases[i].lease, me, 1000, cases[i].vanished_if_held};
        assert_int_equal(lease_free_at(&view), cases[i].free_at);
    }
}

TEST(a_token_file_is_read_again_when_its_minute_is_over)
{
    char path[] = "/tmp/berth-token-XXXXXX";
    int file = mkstemp(path);
    struct kube_user user = {.token_file = path};
    struct process *process = virtual_process_new(1);
    struct credentials *credentials = credentials_new(process, NULL, &user);
    assert_int_equal(pwrite(file, "one\n", 4, 0), 4);
    assert_true(credentials_obtain(credentials, NULL));

    assert_int_equal(pwrite(file, "two\n", 4, 0), 4);
    virtual_process_advance(process, 30 * SECOND);
    assert_true(credentials_obtain(credentials, NULL));
    assert_string_equal(user.authorization, "Bearer one");
    virtual_process_advance(process, 30 * SECOND);
    assert_true(credentials_obtain(credentials, NULL));
    assert_string_equal(user.authorization, "Bearer two");

    unlink(path);
    assert_false(credentials_rejected(credentials, credentials_generation(credentials)));
    assert_string_equal(user.authorization, "Bearer two");
    close(file);
    free(user.authorization);
    credentials_free(credentials);
    virtual_process_free(process);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_stay_one_segment_of_the_path),
        cmocka_unit_test(answers_have_outcomes_and_words),
        cmocka_unit_test(an_exec_failure_that_is_not_understood_may_have_run),
        cmocka_unit_test(server_addresses_are_taken_apart),
        cmocka_unit_test(a_token_file_is_read_again_when_its_minute_is_over),
        cmocka_unit_test(no_proxy_is_read_as_kubectl_reads_it),
        cmocka_unit_test(a_lease_is_free_once_nobody_can_be_acting_on_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
