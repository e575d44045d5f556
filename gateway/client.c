#include "gateway/client.h"

#include "gateway/exchange.h"
#include "gateway/intake.h"

/* How many pipelined requests are answered before other connections get a turn. */
#define REQUESTS_PER_TURN 16
#define LINGER_TIME (2 * SECOND)
#define IDLE_TIME_WHEN_LEAVING 500

static void on_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct client, wire.poll));
}

void client_close(struct client *client)
{
    if (client->exchange)
        exchange_abort(client->exchange);
    else if (client->wire.output.length)
        wire_spoil(&client->wire);
    intake_reset(client);
    timer_stop(&client->timer);
    list_remove(&client->node);
    wire_close(&client->wire, on_closed);
}

void client_send_head(struct client *client, struct slice *parts, size_t count)
{
    parts[0] = slice_after(parts[0], client->probed);
    client->probed = false;
    wire_send(&client->wire, parts, count);
}

void client_probe(struct client *client)
{
    if (!client->probed)
        wire_send(&client->wire, &SLICE("H"), 1);
    client->probed = true;
}

/* Sends what is in the server's scratch space. */
static void send_own_answer(struct client *client, struct recipient recipient)
{
    struct slice answer = buffer_slice(&client->server->head);
    client_send_head(client, &answer, 1);
    if (!recipient.keep_alive)
        client->phase = CLIENT_CLOSING;
}

void client_tell_readiness(struct client *client, struct recipient recipient)
{
    struct server *server = client->server;
    bool ready = server_ready(server);
    const char *body = ready ? "ok\n" : "not ready\n";
    recipient.keep_alive &= !server->leaving;
    server->head.length = 0;
    buffer_printf(
        &server->head,
        "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nCache-Control: no-store\r\n%s%s\r\n%s",
        ready ? "200 OK" : "503 Service Unavailable", strlen(body), server_date(server),
        rewrite_connection_field(&recipient), recipient.head_only ? "" : body);
    send_own_answer(client, recipient);
}

struct outcome client_refuse(struct client *client, const struct refusal *refusal, struct recipient recipient)
{
    struct server *server = client->server;
    recipient.keep_alive &= !server->leaving;
    AUTO_BUFFER struct buffer fields = {0};
    buffer_printf(&fields, "%s%s", server_date(server), rewrite_connection_field(&recipient));
    server->head.length = 0;
    refusal_write(&server->head, refusal, fields.data, !recipient.head_only);
    send_own_answer(client, recipient);
    return (struct outcome){refusal_status(refusal->reason), true, refusal->reason};
}

static instant stall_deadline(const struct client *client)
{
    return client->wire.output.length ? client->wire.sent_at + client->server->settings->stall_timeout : NEVER;
}

static instant deadline_of(const struct client *client)
{
    const struct gateway_settings *settings = client->server->settings;
    if (client->exchange)
        return MIN(stall_deadline(client), exchange_deadline(client->exchange));
    if (client->wire.output.length)
        return stall_deadline(client);
    if (client->phase == CLIENT_LINGERING)
        return client->idle_since + LINGER_TIME;
    if (client->intake.began_at)
        return intake_deadline(client);
    instant quiet_since = MAX(client->idle_since, client->wire.sent_at);
    duration limit = client->used ? settings->idle_timeout : settings->header_timeout;
    return quiet_since + (server_listening(client->server) ? limit : MIN(limit, IDLE_TIME_WHEN_LEAVING));
}

/* The timer may fire early, so most requests leave it as it is. */
static void watch_deadline(struct client *client)
{
    instant deadline = deadline_of(client);
    if (deadline != NEVER && (!timer_active(&client->timer) || client->timer.due > deadline + 1))
        timer_start_by(&client->timer, deadline - clock_monotonic(client->server->process));
}

static void become_idle(struct client *client)
{
    client->idle_since = clock_cached(client->server->process);
    list_append(&client->server->idle, &client->node);
}

/* Each of these returns whether the connection stays open. */
static bool wind_down(struct client *client)
{
    struct wire *wire = &client->wire;
    bool more_may_come = !client->said_all || wire->input.length;
    wire->input = SLICE("");
    wire->paused = false;
    if (wire->output.length)
        return true;
    if (wire->ended || (client->phase == CLIENT_CLOSING && !more_may_come))
        return false;
    if (client->phase == CLIENT_CLOSING) {
        client->phase = CLIENT_LINGERING;
        wire_shut(wire);
        become_idle(client);
    }
    return true;
}

static bool serve(struct client *client)
{
    struct wire *wire = &client->wire;
    for (int turn = 0; !wire->broken; turn++) {
        if (client->exchange && !exchange_advance(client->exchange))
            return !wire->broken;
        if (client->phase != CLIENT_OPEN)
            return !wire->broken && wind_down(client);
        wire->paused = wire->output.length || client->intake.lookup || turn == REQUESTS_PER_TURN;
        if (turn == REQUESTS_PER_TURN)
            client_wake(client);
        if (wire->paused)
            return !wire->broken;
        if (client->node.list != &client->server->idle)
            become_idle(client);
        if (!wire->input.length || !intake_read(client))
            return !wire->ended;
        list_append(&client->server->busy, &client->node);
    }
    return false;
}

void client_advance(struct client *client)
{
    if (!serve(client)) {
        client_close(client);
        return;
    }
    client->wire.kept = client->exchange ? exchange_kept(client->exchange) : 0;
    wire_update(&client->wire);
    watch_deadline(client);
}

/* The kernel asks for more only once its own buffer is half empty, which can take a slow reader long. */
static bool is_still_reading(struct client *client)
{
    uint64_t before = client->delivered;
    client->delivered = wire_delivered(&client->wire);
    if (client->delivered == before)
        return false;
    client->wire.sent_at = clock_cached(client->server->process);
    return true;
}

static bool expire(struct client *client, instant now)
{
    if (now >= stall_deadline(client))
        return is_still_reading(client);
    if (client->exchange)
        exchange_expire(client->exchange);
    else if (client->phase == CLIENT_OPEN && client->intake.began_at)
        intake_expire(client);
    else
        return false;
    return true;
}

static void on_timer(struct timer *timer)
{
    struct client *client = container_of(timer, struct client, timer);
    instant now = clock_monotonic(client->server->process);
    if (now >= deadline_of(client) && !expire(client, now))
        client_close(client);
    else
        client_advance(client);
}

void client_wake(struct client *client)
{
    timer_start_by(&client->timer, 0);
}

static void on_changed(struct wire *wire)
{
    client_advance(container_of(wire, struct client, wire));
}

void client_open(struct server *server, int descriptor, const union address *peer)
{
    struct client *client = memory_new(struct client);
    if (!wire_open(&client->wire, server->loop, descriptor, on_changed)) {
        free(client);
        return;
    }
    client->server = server;
    client->ip = address_ip(peer);
    timer_init(&client->timer, server->process, on_timer);
    client_advance(client);
}
