/*
 * HTTP/2 from a client or from an instance. The first byte chooses the side and the size of the pieces in which the
 * rest arrives. The last also chooses whether writes block in between, and whether the peer closes at the end. Each
 * head that is passed on must be one that HTTP/1 reads the same way.
 */
#include "http/h1/writer.h"
#include "http/h2/client.h"
#include "http/h2/server.h"
#include "test/unit/support/virtual_process.h"

#include <assert.h>
#include <errno.h>

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define CLIENT_STREAMS 3

/* Only the first socket gets the input. */
struct wire {
    struct socket_driver driver;
    struct socket *first;
    struct slice input;
    struct list streams;
    bool blocks, closes; /* by choice */
    bool blocked, closed;
};

struct owned_stream {
    struct list_node node;
    struct http_stream *stream;
    bool on_server, sent;
};

static struct wire *wire_of(struct socket_driver *driver)
{
    return container_of(driver, struct wire, driver);
}

static struct socket *fake_connect(struct socket_driver *driver, UNUSED const union address *address,
                                   UNUSED duration silence, int *failure)
{
    struct socket *socket = memory_new(struct socket);
    socket->driver = driver;
    *failure = 0;
    if (!wire_of(driver)->first)
        wire_of(driver)->first = socket;
    return socket;
}

static bool fake_connected(UNUSED struct socket *socket)
{
    return true;
}

static void fake_watch(UNUSED struct socket *socket, UNUSED int events)
{
}

static ssize_t fake_receive(struct socket *socket, char *into, size_t size)
{
    struct wire *wire = wire_of(socket->driver);
    size_t length = socket == wire->first ? MIN(size, wire->input.length) : 0;
    errno = EAGAIN;
    memcpy(into, wire->input.data, length);
    wire->input = slice_after(wire->input, length);
    return length || wire->closed ? (ssize_t)length : -1;
}

static ssize_t fake_send(struct socket *socket, const struct slice *parts, size_t count)
{
    errno = EAGAIN;
    if (wire_of(socket->driver)->blocked)
        return -1;
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += parts[i].length;
    return (ssize_t)length;
}

static size_t fake_unacknowledged(UNUSED struct socket *socket)
{
    return 0;
}

static void fake_shut(UNUSED struct socket *socket)
{
}

static void fake_close(struct socket *socket, UNUSED bool reset)
{
    if (wire_of(socket->driver)->first == socket)
        wire_of(socket->driver)->first = NULL;
    free(socket);
}

static void check_fields(const struct http_head *head)
{
    http_for_each_field(field, head)
        assert(http_is_token(field->name) && http_is_text(field->value));
}

static void check_request(const struct http_head *request)
{
    static struct h1_head parsed;
    AUTO_BUFFER struct buffer text = {0};
    check_fields(request);
    h1_write_request(&text, request, true);
    /* An instance may know fewer methods, and refuse. */
    if (h1_parse_request(buffer_slice(&text), &(size_t){0}, &parsed, &(struct h1_error){0}) == H1_COMPLETE)
        assert(parsed.size == text.length && slice_equal(parsed.head.path, request->path));
}

static void give_up(struct owned_stream *owned)
{
    http_stream_close(owned->stream);
    list_remove(&owned->node);
    free(owned);
}

/* A server echoes, and a client asks once. */
static void advance(void *context)
{
    struct owned_stream *owned = context;
    if (!owned->sent && http_stream_status(owned->stream).phase == HTTP_STREAM_OPEN) {
        struct http_field type = {SLICE("content-type"), SLICE("text/plain")};
        struct http_head head = {SLICE("POST"), SLICE("test"),   SLICE("/"),      SLICE(""),
                                 200,           .fields = &type, .field_count = 1};
        http_stream_write(owned->stream, &(struct http_part){&head, SLICE("hello"), .end = !owned->on_server});
        owned->sent = true;
    }
    struct http_part part = {0};
    while (!part.end && http_stream_read(owned->stream, &part)) {
        if (part.head)
            check_fields(part.head);
        if (part.trailers)
            check_fields(part.trailers);
        if (owned->on_server)
            http_stream_write(owned->stream, &part);
    }
    struct http_stream_status status = http_stream_status(owned->stream);
    http_stream_pause(owned->stream, owned->on_server && !status.writable);
    if (part.end || status.failure)
        give_up(owned);
}

static struct owned_stream *own(struct wire *wire, bool on_server)
{
    struct owned_stream *owned = memory_new(struct owned_stream);
    owned->on_server = on_server;
    list_append(&wire->streams, &owned->node);
    return owned;
}

static void handle(void *context, struct http_stream *stream, const struct http_head *request, UNUSED const char *ip)
{
    if (!request) {
        http_stream_write_whole(stream, &(struct http_head){.status = 400, .fields = &(struct http_field){0}},
                                SLICE("no"));
        http_stream_close(stream);
        return;
    }
    check_request(request);
    struct owned_stream *owned = own(context, true);
    owned->stream = stream;
    http_stream_set_owner(stream, advance, owned);
    advance(owned);
}

static void deliver(struct process *process, struct wire *wire, struct slice input, size_t piece)
{
    for (; input.length && wire->first; input = slice_after(input, MIN(piece, input.length))) {
        wire->input = (struct slice){input.data, MIN(piece, input.length)};
        wire->blocked = wire->blocks && input.length / piece % 4;
        wire->first->ready(wire->first->context, SOCKET_READABLE | SOCKET_WRITABLE);
        virtual_process_advance(process, 1);
    }
}

static void finish(struct process *process, struct wire *wire)
{
    wire->closed = wire->closes;
    if (wire->first && wire->closed)
        wire->first->ready(wire->first->context, SOCKET_READABLE);
    virtual_process_advance(process, MINUTE);
    list_for_each(owned, &wire->streams, struct owned_stream, node)
        give_up(owned);
    virtual_process_advance(process, MINUTE);
}

static void play_server(struct network *network, struct wire *wire, struct slice input, size_t piece)
{
    struct h2_server *server =
        h2_server_new(network, &(struct http_server_options){4, 10 * SECOND, 10 * SECOND, 10 * SECOND, handle, wire});
    struct socket *socket = fake_connect(&wire->driver, NULL, 0, &(int){0});
    h2_server_adopt(server, connection_adopt(network, socket), &(struct ip_text){"::1"});
    deliver(network_process(network), wire, SLICE(PREFACE), SIZE_MAX);
    deliver(network_process(network), wire, input, piece);
    finish(network_process(network), wire);
    assert(!h2_server_connections(server) && !h2_server_streams(server));
    h2_server_free(server);
}

static void play_client(struct network *network, struct wire *wire, struct slice input, size_t piece)
{
    struct connection_pool *pool =
        connection_pool_new(network, &(struct connection_pool_options){.idle_timeout = SECOND});
    struct http_client *client = h2_client_new(network, pool, (struct h2_client_options){SECOND});
    for (int i = 0; i < CLIENT_STREAMS; i++) {
        struct owned_stream *owned = own(wire, false);
        owned->stream =
            http_client_open(client, &(struct http_target){"peer", "127.0.0.1", 80, SECOND}, advance, owned);
    }
    virtual_process_advance(network_process(network), 1);
    deliver(network_process(network), wire, input, piece);
    finish(network_process(network), wire);
    h2_client_free(client);
    connection_pool_free(pool);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct wire wire = {{.connect = fake_connect,
                         .connected = fake_connected,
                         .watch = fake_watch,
                         .receive = fake_receive,
                         .send = fake_send,
                         .unacknowledged = fake_unacknowledged,
                         .shut = fake_shut,
                         .close = fake_close},
                        .input = SLICE(""),
                        .blocks = data[size - 1] & 1,
                        .closes = data[size - 1] & 2};
    struct process *process = virtual_process_new(1);
    struct network *network = network_new(process, &wire.driver);
    struct slice input = {(const char *)data + 1, size - 1};
    (data[0] & 1 ? play_client : play_server)(network, &wire, input, (size_t)data[0] / 2 + 1);
    assert(!network_budget(network)->used);
    network_free(network);
    virtual_process_free(process);
    return 0;
}
