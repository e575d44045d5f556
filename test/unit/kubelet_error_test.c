#include "unit.h"

#include "kube/exec/kubelet_error.h"

#define SENDING \
    "Internal error occurred: error sending request: Post \"https://10.0.0.1:10250/exec/n/p/c?command=x509%3A\": "
#define UNREACHABLE "the API server cannot reach the kubelet: "

TEST(errors_on_the_way_to_the_kubelet_become_short)
{
    const struct {
        const char *message;
        enum kubelet_error error;
        const char *cause; /* NULL for the message itself */
    } cases[] = {
        {SENDING "dial tcp 10.0.0.1:10250: connect: connection refused", KUBELET_UNREACHABLE,
         UNREACHABLE "connection refused"},
        {SENDING "EOF", KUBELET_UNREACHABLE, UNREACHABLE "the connection failed"},
        {"error dialing backend: remote error: tls: internal error", KUBELET_UNREACHABLE,
         UNREACHABLE "the TLS handshake failed"},
        {"Internal error occurred: unable to upgrade connection: pod does not exist", KUBELET_REFUSED,
         "the kubelet refused the exec: pod does not exist"},
        {"error executing command [error dialing backend: ] in container: EOF", KUBELET_ERROR_NONE, NULL},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error cause;
        assert_int_equal(kubelet_error_explain(cases[i].message, &cause), cases[i].error);
        assert_string_equal(cause.message, cases[i].cause ? cases[i].cause : cases[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(errors_on_the_way_to_the_kubelet_become_short)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
