#include "agent/gate.h"

#include "base/text.h"
#include "http/server.h"

/* Of the callers that have shown the credential, so many finish their heads at once, and the others wait unread. */
#define MAX_READING 8

struct gate {
    struct process *process;
    struct gate_options options;
    struct list origins, proven;
    struct budget budget;
};

/* An address, for as long as it has strangers here. */
struct origin {
    struct list_node node;
    struct ip_text ip;
    struct list strangers; /* the oldest first */
    size_t size, charged;
};

struct caller {
    struct list_node node;
    struct gate *gate;
    struct origin *origin; /* NULL once it has shown the credential */
    struct connection *connection;
    union address peer;
    struct timer timeout;
    size_t size;
    size_t scanned; /* the lines before this offset have been looked at */
    bool refused;
};

static void set_size(struct caller *caller, size_t size)
{
    struct origin *origin = caller->origin;
    origin->size = origin->size - caller->size + size;
    caller->size = size;
    budget_charge(&caller->gate->budget, &origin->charged, origin->size);
}

static void leave_origin(struct caller *caller)
{
    struct origin *origin = caller->origin;
    set_size(caller, 0);
    list_remove(&caller->node);
    caller->origin = NULL;
    if (!origin->strangers.length) {
        list_remove(&origin->node);
        free(origin);
    }
}

static void let_first_read(struct gate *gate)
{
    struct list_node *node = gate->proven.first;
    for (int i = 0; node && i < MAX_READING; i++, node = node->next)
        connection_pause(container_of(node, struct caller, node)->connection, false);
}

/* Frees the caller, and returns its connection. */
static struct connection *leave(struct caller *caller)
{
    struct connection *connection = caller->connection;
    if (caller->origin)
        leave_origin(caller);
    list_remove(&caller->node);
    let_first_read(caller->gate);
    timer_stop(&caller->timeout);
    free(caller);
    return connection;
}

/* The message needs no escapes. */
static void refuse(struct caller *caller, int status, const char *message)
{
    if (caller->refused)
        return;
    caller->refused = true;
    AUTO_FREE char *body = text_format("{\"code\":%d,\"message\":\"%s\"}", status, message);
    AUTO_FREE char *answer = text_format(
        "HTTP/1.1 %d \r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s", status,
        strlen(body), body);
    connection_send(caller->connection, (struct slice[]){slice_of(answer)}, 1);
    connection_shut(caller->connection);
    timer_start(&caller->timeout, HTTP_LINGER_TIME);
}

bool gate_shed(struct gate *gate)
{
    struct origin *largest = NULL;
    list_for_each(origin, &gate->origins, struct origin, node) {
        if (!largest || origin->size > largest->size)
            largest = origin;
    }
    if (!largest)
        return false;
    struct caller *oldest = list_first(&largest->strangers, struct caller, node);
    refuse(oldest, 429, "too many connections to the sandbox's agent have yet to show a credential");
    connection_close(leave(oldest), false);
    return true;
}

/* May free the caller. */
static void charge(struct caller *caller)
{
    struct gate *gate = caller->gate;
    set_size(caller, GATE_CONNECTION_SIZE + connection_state(caller->connection)->input.length);
    while (budget_spent(&gate->budget))
        gate_shed(gate);
}

static void check_line(struct caller *caller, struct slice line)
{
    struct gate *gate = caller->gate;
    if (!slice_equal_nocase(slice_take(&line, ':'), SLICE(AGENT_FIELD_CREDENTIAL)))
        return;
    if (!gate->options.is_credential(gate->options.context, slice_trim(line))) {
        refuse(caller, 401, GATE_NO_CREDENTIAL);
        return;
    }
    leave_origin(caller);
    list_append(&gate->proven, &caller->node);
    connection_pause(caller->connection, gate->proven.length > MAX_READING);
}

/* Returns whether no more of the head is to be waited for. Whether it is well formed is for the server to say. */
static bool scan(struct caller *caller, struct slice input)
{
    for (const char *end;
         !caller->refused && (end = memchr(input.data + caller->scanned, '\n', input.length - caller->scanned));) {
        struct slice line = {input.data + caller->scanned, (size_t)(end - input.data) - caller->scanned};
        bool first = !caller->scanned;
        caller->scanned += line.length + 1;
        line.length -= line.length && end[-1] == '\r';
        if (!line.length && !first)
            return true;
        if (caller->origin)
            check_line(caller, line);
    }
    return input.length > HTTP_MAX_HEAD_SIZE;
}

static void on_changed(void *context)
{
    struct caller *caller = context;
    const struct connection_state *state = connection_state(caller->connection);
    bool whole = scan(caller, state->input);
    if (whole && !caller->origin) {
        const struct gate_options *options = &caller->gate->options;
        union address peer = caller->peer;
        options->admitted(options->context, leave(caller), &peer);
        return;
    }
    if (whole)
        refuse(caller, 401, GATE_NO_CREDENTIAL);
    if (caller->refused)
        connection_consume(caller->connection, SLICE(""));
    if (state->ended || state->broken)
        connection_close(leave(caller), false);
    else if (caller->origin)
        charge(caller);
}

static void on_timeout(struct timer *timer)
{
    connection_close(leave(container_of(timer, struct caller, timeout)), false);
}

static struct origin *origin_of(struct gate *gate, struct ip_text ip)
{
    list_for_each(origin, &gate->origins, struct origin, node) {
        if (text_equal(origin->ip.text, ip.text))
            return origin;
    }
    struct origin *origin = memory_new(struct origin);
    origin->ip = ip;
    list_append(&gate->origins, &origin->node);
    return origin;
}

void gate_enter(struct gate *gate, struct connection *connection, const union address *peer)
{
    struct caller *caller = memory_new(struct caller);
    *caller = (struct caller){
        .gate = gate, .origin = origin_of(gate, address_ip(peer)), .connection = connection, .peer = *peer};
    list_append(&caller->origin->strangers, &caller->node);
    timer_init(&caller->timeout, gate->process, on_timeout);
    timer_start(&caller->timeout, gate->options.timeout);
    connection_set_owner(connection, on_changed, caller);
    charge(caller);
}

struct gate *gate_new(struct process *process, const struct gate_options *options)
{
    struct gate *gate = memory_new(struct gate);
    *gate = (struct gate){process, *options, .budget = {GATE_BUDGET}};
    return gate;
}

void gate_free(struct gate *gate)
{
    while (gate_shed(gate))
        continue;
    list_for_each(caller, &gate->proven, struct caller, node)
        connection_close(leave(caller), false);
    free(gate);
}
