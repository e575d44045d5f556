#include "net/connection.h"

#include <errno.h>

#define READ_SIZE ((size_t)64 * 1024)
#define READ_SIZE_WHEN_CONGESTED ((size_t)4 * 1024)

struct network {
    struct process *process;
    struct socket_driver *driver;
    struct budget budget;
    char shared_input[];
};

struct connection {
    struct connection_state state;
    struct network *network;
    struct socket *socket; /* NULL once it has been closed from inside `changed` */
    void (*changed)(void *context);
    void *context;
    struct buffer kept_input, output;
    size_t charged;
    int watched;
    bool paused;
    bool input_waits; /* input has arrived during the pause, so watching for it would spin */
    bool failure_seen;
    bool shut_wanted, shut;
    bool in_callback;
};

struct network *network_new(struct process *process, struct socket_driver *driver)
{
    struct network *network = memory_resize(NULL, sizeof *network + READ_SIZE);
    *network = (struct network){process, driver, {NETWORK_BUDGET}};
    return network;
}

void network_free(struct network *network)
{
    free(network);
}

struct process *network_process(const struct network *network)
{
    return network->process;
}

struct socket_driver *network_driver(const struct network *network)
{
    return network->driver;
}

struct budget *network_budget(struct network *network)
{
    return &network->budget;
}

static bool would_block(ssize_t count)
{
    return count < 0 && (errno == EAGAIN || errno == EINTR);
}

static void note_failure(struct connection_state *state, int error_number)
{
    state->error = state->error ? state->error : error_number;
    state->broken = true;
    /* EPIPE is a reset that came after the peer's orderly close. */
    state->reset |= error_number != EPIPE;
}

static void receive(struct connection *connection)
{
    struct connection_state *state = &connection->state;
    struct network *network = connection->network;
    size_t size = budget_spent(&network->budget) ? READ_SIZE_WHEN_CONGESTED : READ_SIZE;
    ssize_t count = network->driver->receive(connection->socket, network->shared_input, size);
    if (would_block(count))
        return;
    if (count < 0)
        note_failure(state, errno);
    state->moved_at = clock_cached(network->process);
    if (count <= 0) {
        state->ended = state->peer_closed = true;
    } else if (!state->input.length) {
        buffer_free(&connection->kept_input);
        state->input = (struct slice){network->shared_input, (size_t)count};
    } else {
        buffer_consume(&connection->kept_input, connection->kept_input.length - state->input.length);
        buffer_append(&connection->kept_input, network->shared_input, (size_t)count);
        state->input = buffer_slice(&connection->kept_input);
    }
}

/* Returns how many bytes are dealt with, which is all of them once the connection is broken. */
static size_t send_now(struct connection *connection, const struct slice *parts, size_t count, size_t total)
{
    struct connection_state *state = &connection->state;
    ssize_t sent = connection->network->driver->send(connection->socket, parts, count);
    if (would_block(sent))
        return 0;
    if (sent < 0) {
        note_failure(state, errno);
        return total;
    }
    state->sent += (size_t)sent;
    state->moved_at = state->sent_at = clock_cached(connection->network->process);
    return (size_t)sent;
}

static void shut_if_due(struct connection *connection)
{
    if (!connection->shut_wanted || connection->shut || connection->state.queued)
        return;
    connection->shut = true;
    connection->network->driver->shut(connection->socket);
}

static void flush(struct connection *connection)
{
    struct buffer *output = &connection->output;
    buffer_consume(output, send_now(connection, (struct slice[]){buffer_slice(output)}, 1, output->length));
    connection->state.queued = output->length;
    if (!output->length)
        buffer_free(output);
    shut_if_due(connection);
}

/* A pause costs nothing until input arrives during it. */
static int events_wanted(const struct connection *connection)
{
    const struct connection_state *state = &connection->state;
    int events = state->queued || (state->connecting && !state->broken) ? SOCKET_WRITABLE : 0;
    if (!state->ended && !connection->input_waits)
        return events | SOCKET_READABLE;
    if (connection->failure_seen)
        return events;
    return events | (state->peer_closed ? SOCKET_FAILED : SOCKET_PEER_CLOSED);
}

static void update_watch(struct connection *connection)
{
    budget_charge(&connection->network->budget, &connection->charged,
                  connection->kept_input.capacity + connection->output.capacity);
    connection->input_waits &= connection->paused;
    int events = events_wanted(connection);
    if (events != connection->watched)
        connection->network->driver->watch(connection->socket, events);
    connection->watched = events;
}

/* Moves unconsumed input out of the shared buffer, and frees what has been consumed. */
static void keep_input(struct connection *connection)
{
    struct connection_state *state = &connection->state;
    if (!state->input.length && connection->kept_input.data)
        buffer_free(&connection->kept_input);
    else if (state->input.length && !connection->kept_input.data)
        buffer_append_slice(&connection->kept_input, state->input);
    else
        return;
    state->input = buffer_slice(&connection->kept_input);
}

static void destroy(struct connection *connection)
{
    budget_charge(&connection->network->budget, &connection->charged, 0);
    buffer_free(&connection->kept_input);
    buffer_free(&connection->output);
    free(connection);
}

static void on_ready(void *context, int events)
{
    struct connection *connection = context;
    struct connection_state *state = &connection->state;
    if (events & SOCKET_FAILED) {
        connection->watched = 0;
        state->broken = connection->failure_seen = true;
        /* What the peer sent before the failure can still be read. */
        events = SOCKET_READABLE | SOCKET_WRITABLE;
    }
    state->peer_closed |= (events & SOCKET_PEER_CLOSED) != 0;
    if ((events & SOCKET_WRITABLE) && state->queued)
        flush(connection);
    if ((events & SOCKET_READABLE) && connection->paused)
        connection->input_waits = true;
    else if ((events & SOCKET_READABLE) && !state->ended)
        receive(connection);
    /* Only a peer that has accepted a connection can reset it. */
    state->connecting &= state->error && state->error != ECONNRESET && state->error != EPIPE;

    connection->in_callback = true;
    connection->changed(connection->context);
    connection->in_callback = false;
    if (!connection->socket) {
        destroy(connection);
        return;
    }
    keep_input(connection);
    update_watch(connection);
}

static struct connection *connection_new(struct network *network, struct socket *socket)
{
    struct connection *connection = memory_new(struct connection);
    connection->state = (struct connection_state){.input = SLICE(""), .moved_at = clock_cached(network->process)};
    connection->network = network;
    connection->socket = socket;
    socket->ready = on_ready;
    socket->context = connection;
    return connection;
}

struct connection *connection_adopt(struct network *network, struct socket *socket)
{
    struct connection *connection = connection_new(network, socket);
    update_watch(connection);
    return connection;
}

struct connection *connection_dial(struct network *network, const union address *address, duration silence)
{
    int failure = 0;
    struct socket *socket = network->driver->connect(network->driver, address, silence, &failure);
    if (!socket)
        return NULL;
    struct connection *connection = connection_new(network, socket);
    if (failure)
        note_failure(&connection->state, failure);
    /* Within one node, the handshake is over when connect returns. */
    connection->state.connecting = failure || !network->driver->connected(socket);
    update_watch(connection);
    return connection;
}

void connection_set_owner(struct connection *connection, void (*changed)(void *context), void *context)
{
    connection->changed = changed;
    connection->context = context;
}

void connection_close(struct connection *connection, bool reset)
{
    if (!connection)
        return;
    connection->network->driver->close(connection->socket, reset);
    connection->socket = NULL;
    if (!connection->in_callback)
        destroy(connection);
}

const struct connection_state *connection_state(const struct connection *connection)
{
    return &connection->state;
}

void connection_consume(struct connection *connection, struct slice rest)
{
    connection->state.input = rest;
}

void connection_pause(struct connection *connection, bool paused)
{
    connection->paused = paused;
    if (connection->in_callback)
        return;
    keep_input(connection);
    update_watch(connection);
}

bool connection_drain(struct connection *connection)
{
    char dropped[4096];
    size_t total = 0;
    ssize_t count;
    while ((count = connection->network->driver->receive(connection->socket, dropped, sizeof dropped)) > 0 &&
           total < READ_SIZE)
        total += (size_t)count;
    return !total && would_block(count);
}

void connection_send(struct connection *connection, const struct slice *parts, size_t count)
{
    struct connection_state *state = &connection->state;
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].length;
    if (!total || state->broken)
        return;
    size_t done = 0;
    if (!state->queued) {
        state->moved_at = state->sent_at = clock_cached(connection->network->process);
        done = send_now(connection, parts, count, total);
    }
    if (done == total)
        return;
    buffer_reserve(&connection->output, total - done);
    for (size_t i = 0; i < count; i++) {
        size_t skipped = MIN(done, parts[i].length);
        if (skipped < parts[i].length)
            buffer_append_slice(&connection->output, slice_after(parts[i], skipped));
        done -= skipped;
    }
    state->queued = connection->output.length;
    if (!connection->in_callback)
        update_watch(connection);
}

void connection_shut(struct connection *connection)
{
    connection->shut_wanted = true;
    shut_if_due(connection);
}

uint64_t connection_delivered(const struct connection *connection)
{
    uint64_t waiting = connection->network->driver->unacknowledged(connection->socket);
    return connection->state.sent - MIN(waiting, connection->state.sent);
}

bool connection_is_being_read(const struct connection *connection, struct reader_check *last)
{
    uint64_t before = last->delivered;
    *last = (struct reader_check){connection_delivered(connection), clock_cached(connection->network->process)};
    return last->delivered != before;
}
