#include "net/connection_pool.h"

#include <errno.h>

/* A new connection settles when the peer's kernel acknowledges its first bytes, so slow requests still overlap. */
#define MAX_UNSETTLED 8
/* No event tells of an acknowledgement. */
#define SETTLE_CHECK_INTERVAL 2
/* A full accept queue drops a connection's first packet, and the kernel would wait a second to send it again. */
#define FIRST_REDIAL 50
#define LONGEST_REDIAL 400

struct connection_pool {
    struct network *network;
    struct process *process;
    struct connection_pool_options options;
    struct map peers;
    struct list idle; /* oldest first */
    struct timer expiry;
    size_t count;
};

struct peer {
    struct map_node node;
    struct list idle; /* newest first, so that surplus ones expire */
    struct list unsettled, queue;
    struct timer settle_check;
    size_t users;
    char name[];
};

struct pooled_connection {
    struct dial_state state;
    struct connection_pool *pool;
    struct peer *peer; /* or NULL */
    struct list_node in_peer, in_idle;
    void (*changed)(void *context); /* NULL while it is idle */
    void *context;
    struct timer timer;
    union address address;
    duration max_idle, connect_timeout;
    instant dialed_at;
    bool paced;
};

static void give_turns(struct peer *peer)
{
    while (peer->queue.length && peer->unsettled.length < MAX_UNSETTLED) {
        struct pooled_connection *next = list_first(&peer->queue, struct pooled_connection, in_peer);
        list_append(&peer->unsettled, &next->in_peer);
        timer_start(&next->timer, 0);
    }
    if (peer->queue.length)
        timer_start_by(&peer->settle_check, SETTLE_CHECK_INTERVAL);
    else
        timer_stop(&peer->settle_check);
}

static void drop_settled(struct peer *peer)
{
    list_for_each(pooled, &peer->unsettled, struct pooled_connection, in_peer) {
        const struct connection *connection = pooled->state.connection;
        if (connection && connection_state(connection)->sent && connection_delivered(connection))
            list_remove(&pooled->in_peer);
    }
}

static void on_settle_check(struct timer *timer)
{
    struct peer *peer = container_of(timer, struct peer, settle_check);
    drop_settled(peer);
    give_turns(peer);
}

/* Returns whether it may dial now. If not, it is in the queue. */
static bool take_turn(struct pooled_connection *pooled)
{
    struct peer *peer = pooled->peer;
    if (peer->unsettled.length == MAX_UNSETTLED && !peer->queue.length)
        drop_settled(peer);
    bool has_turn = peer->unsettled.length < MAX_UNSETTLED;
    list_append(has_turn ? &peer->unsettled : &peer->queue, &pooled->in_peer);
    if (!has_turn)
        timer_start_by(&peer->settle_check, 0);
    return has_turn;
}

static void leave_lists(struct pooled_connection *pooled)
{
    bool was_dialing = pooled->in_peer.list && pooled->in_peer.list != &pooled->peer->idle;
    list_remove(&pooled->in_peer);
    list_remove(&pooled->in_idle);
    if (was_dialing)
        give_turns(pooled->peer);
}

static struct peer *join_peer(struct connection_pool *pool, const char *name)
{
    struct peer *peer = map_get(&pool->peers, name, struct peer, node);
    if (!peer) {
        size_t size = strlen(name) + 1;
        peer = memory_zeroed(sizeof *peer + size);
        timer_init(&peer->settle_check, pool->process, on_settle_check);
        map_insert(&pool->peers, &peer->node, memcpy(peer->name, name, size));
    }
    peer->users++;
    return peer;
}

static void leave_peer(struct connection_pool *pool, struct peer *peer)
{
    if (!peer || --peer->users)
        return;
    map_remove(&pool->peers, &peer->node);
    free(peer);
}

static void hang_up(struct pooled_connection *pooled, bool reset)
{
    pooled->pool->count -= pooled->state.connection != NULL;
    connection_close(pooled->state.connection, reset);
    pooled->state.connection = NULL;
}

static void destroy(struct pooled_connection *pooled, bool reset)
{
    leave_lists(pooled);
    timer_stop(&pooled->timer);
    hang_up(pooled, reset);
    leave_peer(pooled->pool, pooled->peer);
    free(pooled);
}

static duration idle_for(const struct pooled_connection *pooled)
{
    return clock_cached(pooled->pool->process) - connection_state(pooled->state.connection)->moved_at;
}

static void on_expiry(struct timer *timer)
{
    struct connection_pool *pool = container_of(timer, struct connection_pool, expiry);
    list_for_each(pooled, &pool->idle, struct pooled_connection, in_idle) {
        if (idle_for(pooled) < pool->options.idle_timeout) {
            timer_start(timer, pool->options.idle_timeout - idle_for(pooled));
            return;
        }
        destroy(pooled, false);
    }
}

bool connection_pool_shed(struct connection_pool *pool)
{
    struct pooled_connection *oldest = list_first(&pool->idle, struct pooled_connection, in_idle);
    if (!oldest)
        return false;
    destroy(oldest, false);
    return true;
}

/* The caller must be one of the peer's users. */
static struct pooled_connection *take_idle(struct peer *peer, duration max_idle)
{
    for (struct pooled_connection *idle;
         max_idle && (idle = list_first(&peer->idle, struct pooled_connection, in_peer));) {
        bool too_old = idle_for(idle) > max_idle;
        if (!too_old && (!idle->pool->options.verify_idle || connection_drain(idle->state.connection))) {
            leave_lists(idle);
            return idle;
        }
        /* The caller makes a new one, and the idle ones should not grow by that. */
        destroy(idle, false);
        if (too_old)
            break;
    }
    return NULL;
}

static void fail(struct pooled_connection *pooled, enum dial_phase phase, int error)
{
    hang_up(pooled, false);
    timer_stop(&pooled->timer);
    pooled->state = (struct dial_state){phase, error};
}

static void check_handshake(struct pooled_connection *pooled)
{
    const struct connection_state *state = connection_state(pooled->state.connection);
    if (!state->connecting) {
        pooled->state.phase = DIAL_CONNECTED;
        timer_stop(&pooled->timer);
    } else if (state->broken) {
        fail(pooled, DIAL_UNREACHABLE, state->error);
    }
}

static void on_idle_event(struct pooled_connection *pooled)
{
    struct connection_pool *pool = pooled->pool;
    const struct connection_state *state = connection_state(pooled->state.connection);
    if (!state->input.length && !state->peer_closed && !state->broken)
        return;
    struct peer *peer = pooled->peer;
    peer->users++;
    destroy(pooled, false);
    if (pool->options.dropped)
        pool->options.dropped(pool->options.context, peer->name);
    leave_peer(pool, peer);
}

static void on_connection(void *context)
{
    struct pooled_connection *pooled = context;
    if (!pooled->changed) {
        on_idle_event(pooled);
        return;
    }
    if (pooled->state.phase == DIAL_CONNECTING)
        check_handshake(pooled);
    pooled->changed(pooled->context);
}

static void dial(struct pooled_connection *pooled)
{
    struct connection_pool *pool = pooled->pool;
    if (pool->options.limit && pool->count >= pool->options.limit)
        connection_pool_shed(pool);
    struct connection *connection;
    while (!(connection = connection_dial(pool->network, &pooled->address, pool->options.silence))) {
        int error = errno;
        if (!socket_ran_out(error) || !connection_pool_shed(pool)) {
            fail(pooled, DIAL_NO_SOCKET, error);
            return;
        }
    }
    pool->count++;
    connection_set_owner(connection, on_connection, pooled);
    pooled->state = (struct dial_state){DIAL_CONNECTING, .connection = connection};
    instant now = clock_cached(pool->process);
    pooled->dialed_at = pooled->dialed_at ? pooled->dialed_at : now;
    timer_start(&pooled->timer,
                pooled->paced ? MIN(FIRST_REDIAL + now - pooled->dialed_at, LONGEST_REDIAL) : pooled->connect_timeout);
    check_handshake(pooled);
}

/* A connection may have become idle while it waited. */
static void reuse_or_dial(struct pooled_connection *pooled)
{
    struct pooled_connection *idle = take_idle(pooled->peer, pooled->max_idle);
    if (!idle) {
        dial(pooled);
        return;
    }
    pooled->state = (struct dial_state){DIAL_CONNECTED, .reused = true, .connection = idle->state.connection};
    connection_set_owner(pooled->state.connection, on_connection, pooled);
    idle->state.connection = NULL;
    destroy(idle, false);
    leave_lists(pooled);
}

static void on_timer(struct timer *timer)
{
    struct pooled_connection *pooled = container_of(timer, struct pooled_connection, timer);
    if (pooled->state.phase == DIAL_QUEUED) {
        reuse_or_dial(pooled);
    } else if (pooled->state.phase == DIAL_CONNECTING) {
        hang_up(pooled, false);
        if (pooled->paced && clock_cached(pooled->pool->process) - pooled->dialed_at < pooled->connect_timeout)
            reuse_or_dial(pooled);
        else
            fail(pooled, DIAL_UNREACHABLE, ETIMEDOUT);
    }
    pooled->changed(pooled->context);
}

struct pooled_connection *connection_pool_acquire(struct connection_pool *pool, const struct dial_target *target,
                                                  void (*changed)(void *context), void *context)
{
    struct peer *peer = target->peer ? join_peer(pool, target->peer) : NULL;
    struct pooled_connection *pooled = peer ? take_idle(peer, target->max_idle) : NULL;
    if (pooled) {
        leave_peer(pool, peer);
        pooled->state.reused = true;
        pooled->changed = changed;
        pooled->context = context;
        return pooled;
    }
    pooled = memory_new(struct pooled_connection);
    *pooled = (struct pooled_connection){
        .pool = pool,
        .peer = peer,
        .changed = changed,
        .context = context,
        .max_idle = target->max_idle,
        .connect_timeout = target->connect_timeout,
        .paced = peer && target->paced,
    };
    timer_init(&pooled->timer, pool->process, on_timer);
    if (!address_from_ip(target->ip, target->port, &pooled->address))
        fail(pooled, DIAL_UNREACHABLE, EADDRNOTAVAIL);
    else if (!pooled->paced || take_turn(pooled))
        dial(pooled);
    return pooled;
}

const struct dial_state *pooled_connection_state(const struct pooled_connection *pooled)
{
    return &pooled->state;
}

void pooled_connection_release(struct pooled_connection *pooled, enum pooled_release how)
{
    struct connection_pool *pool = pooled->pool;
    if (how != POOLED_KEEP || !pooled->peer) {
        destroy(pooled, how == POOLED_RESET);
        return;
    }
    leave_lists(pooled);
    pooled->changed = NULL;
    connection_pause(pooled->state.connection, false);
    list_prepend(&pooled->peer->idle, &pooled->in_peer);
    list_append(&pool->idle, &pooled->in_idle);
    if (!timer_active(&pool->expiry))
        timer_start(&pool->expiry, pool->options.idle_timeout);
}

static void dismiss_undialed(struct list *list)
{
    list_for_each(pooled, list, struct pooled_connection, in_peer) {
        if (pooled->state.phase != DIAL_QUEUED)
            continue;
        list_remove(&pooled->in_peer);
        pooled->state.phase = DIAL_DISMISSED;
        timer_start(&pooled->timer, 0);
    }
}

void connection_pool_close_idle(struct connection_pool *pool, const char *peer_name)
{
    struct peer *peer = join_peer(pool, peer_name);
    list_for_each(pooled, &peer->idle, struct pooled_connection, in_peer)
        destroy(pooled, false);
    leave_peer(pool, peer);
}

void connection_pool_forget(struct connection_pool *pool, const char *peer_name)
{
    struct peer *peer = join_peer(pool, peer_name);
    dismiss_undialed(&peer->unsettled);
    dismiss_undialed(&peer->queue);
    timer_stop(&peer->settle_check);
    leave_peer(pool, peer);
    connection_pool_close_idle(pool, peer_name);
}

size_t connection_pool_count(const struct connection_pool *pool)
{
    return pool->count;
}

struct connection_pool *connection_pool_new(struct network *network, const struct connection_pool_options *options)
{
    struct connection_pool *pool = memory_new(struct connection_pool);
    *pool = (struct connection_pool){network, network_process(network), *options};
    map_init(&pool->peers, &pool->process->hash_seed);
    timer_init(&pool->expiry, pool->process, on_expiry);
    return pool;
}

void connection_pool_free(struct connection_pool *pool)
{
    while (connection_pool_shed(pool))
        continue;
    timer_stop(&pool->expiry);
    free(pool);
}
