/* Requests to listeners on loopback. The test plays the pod between turns of the loop. */
#include "controller/handler/pod_request.h"
#include "controller/pod_client.h"
#include "net/kernel.h"
#include "test/unit/unit.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define OK "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
#define PATIENCE (10 * SECOND)

struct port {
    int listener, number;
};

static struct {
    struct loop *loop;
    struct socket_driver *sockets;
    struct pod_client *client;
    struct runtime runtime;
    struct port ports[2];
    struct output body;
    enum pod_outcome outcome;
} world;

static struct port open_port(void)
{
    union address address;
    address_from_ip("127.0.0.1", 0, &address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, &address.any, sizeof address.v4), 0);
    assert_int_equal(listen(listener, 8), 0);
    assert_int_equal(getsockname(listener, &address.any, &(socklen_t){sizeof address}), 0);
    return (struct port){listener, address_port(&address)};
}

static int set_up(UNUSED void **state)
{
    world.loop = loop_new();
    world.sockets = kernel_sockets_new(world.loop);
    world.client = pod_client_new(loop_process(world.loop), world.sockets);
    world.runtime = (struct runtime){loop_process(world.loop), pod_client_http(world.client)};
    world.body = (struct output){.limit = 100};
    for (size_t i = 0; i < ARRAY_LENGTH(world.ports); i++)
        world.ports[i] = open_port();
    return 0;
}

static int tear_down(UNUSED void **state)
{
    for (size_t i = 0; i < ARRAY_LENGTH(world.ports); i++)
        close(world.ports[i].listener);
    output_clear(&world.body);
    pod_client_free(world.client);
    loop_free(world.loop);
    free(world.sockets);
    return 0;
}

static void on_response(UNUSED void *context, const struct pod_response *response)
{
    world.outcome = response->outcome;
    loop_stop(world.loop);
}

static struct pod_request *start(struct port port, struct pod_request_options options)
{
    options.ip = "127.0.0.1";
    options.port = port.number;
    options.method = options.payload ? "POST" : "GET";
    options.path = "/";
    options.connect_timeout = PATIENCE;
    return pod_request_start(&world.runtime, &options, on_response, NULL);
}

static void await_input(int descriptor)
{
    for (duration waited = 0; !poll(&(struct pollfd){descriptor, POLLIN}, 1, 1); waited++) {
        assert_true(waited < PATIENCE);
        loop_flush(world.loop);
    }
}

static int accept_from(struct port port)
{
    await_input(port.listener);
    return accept(port.listener, NULL, NULL);
}

static void answer(int connection)
{
    char request[4096];
    await_input(connection);
    assert_true(read(connection, request, sizeof request) > 0);
    assert_int_equal(write(connection, OK, strlen(OK)), strlen(OK));
    loop_run(world.loop);
    assert_int_equal(world.outcome, POD_ANSWERED);
}

TEST(a_kept_connection_serves_only_its_own_port)
{
    const struct pod_request_options options = {.body = &world.body, .keep_for = "uid"};
    int connections[ARRAY_LENGTH(world.ports)];
    for (size_t i = 0; i < ARRAY_LENGTH(connections); i++) {
        assert_false(pod_request_reused(start(world.ports[i], options)));
        connections[i] = accept_from(world.ports[i]);
        answer(connections[i]);
    }
    assert_true(pod_request_reused(start(world.ports[1], options)));
    answer(connections[1]);
    for (size_t i = 0; i < ARRAY_LENGTH(connections); i++)
        close(connections[i]);
}

static bool reset_during_handshake(UNUSED struct socket *socket)
{
    int connection = accept(world.ports[0].listener, NULL, NULL);
    setsockopt(connection, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(connection);
    return false;
}

TEST(a_request_whose_connection_is_reset_first_has_not_been_sent)
{
    world.sockets->connected = reset_during_handshake;
    start(world.ports[0], (struct pod_request_options){.body = &world.body});
    loop_run(world.loop);
    assert_int_equal(world.outcome, POD_NOT_SENT);
}

TEST(a_request_is_received_before_the_pod_has_read_all_of_it)
{
    const size_t size = (size_t)16 * 1024 * 1024;
    AUTO_FREE char *payload = memory_zeroed(size);
    const struct slice bytes = {payload, size};
    struct pod_request *request = start(world.ports[0], (struct pod_request_options){.payload = &bytes});
    for (duration waited = 0; !pod_request_was_received(request); waited++) {
        assert_true(waited < PATIENCE);
        usleep(1000);
        loop_flush(world.loop);
    }
    pod_request_cancel(request);
}

TEST(only_a_connection_whose_answer_was_wanted_ends_with_a_reset)
{
    for (int wanted = 0; wanted <= 1; wanted++) {
        start(world.ports[0], (struct pod_request_options){.body = wanted ? &world.body : NULL});
        int connection = accept_from(world.ports[0]);
        answer(connection);
        await_input(connection);
        assert_int_equal(read(connection, &(char){0}, 1), wanted ? -1 : 0);
        close(connection);
    }
}

#define REQUEST_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        REQUEST_TEST(a_kept_connection_serves_only_its_own_port),
        REQUEST_TEST(a_request_whose_connection_is_reset_first_has_not_been_sent),
        REQUEST_TEST(a_request_is_received_before_the_pod_has_read_all_of_it),
        REQUEST_TEST(only_a_connection_whose_answer_was_wanted_ends_with_a_reset),
    };
    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
