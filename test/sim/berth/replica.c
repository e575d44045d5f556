#include "test/sim/berth/replica.h"

#include "cmd/roles/roles.h"
#include "test/sim/berth/api_link.h"
#include "test/sim/berth/exec_link.h"
#include "test/sim/core/trouble.h"

#include <assert.h>

/* terminationGracePeriodSeconds in the manifests. */
#define GRACE (35 * SECOND)
/* A leader's watches, and a heartbeat. A template adds the watch of its Secret. */
#define TRANSFERS_AT_REST 13

struct replica {
    struct link_options options; /* its host is NULL while it is down */
    struct world *world;
    struct lan *lan;
    const char *name, *ip;
    duration skew;
    union address address;
    struct gateway_settings settings;
    int lives;

    struct interface *interface;
    struct kube_transport *transport;
    struct kube_client *client;
    struct roles *roles;
    struct timer kill;
    struct trouble *termination;
};

static void free_process(struct replica *replica)
{
    host_halt(replica->options.host);
    timer_stop(&replica->kill);
    roles_free(replica->roles);
    kube_client_free(replica->client);
    size_t calls = api_link_open_transfers(replica->transport) + exec_link_open_channels(replica->transport->exec);
    size_t sockets = interface_open_sockets(replica->interface);
    size_t timers = host_end(replica->options.host);
    if (calls || sockets || timers)
        violate(replica->world, "G8", "%s leaks %zu calls, %zu sockets and %zu timers", replica->name, calls, sockets,
                timers);
    replica->options.host = NULL;
    replica->termination = NULL;
}

static void start(void *context);

static void bury(void *context)
{
    struct replica *replica = context;
    if (replica->options.host)
        free_process(replica);
}

static void come_back(void *context)
{
    struct replica *replica = context;
    interface_remove(replica->interface);
    start(replica);
}

/* It may be inside the process, which is therefore freed later. */
static void go_down(struct replica *replica, enum trouble_kind kind)
{
    struct world *world = replica->world;
    if (!replica->options.host || host_halted(replica->options.host))
        return;
    duration away = roll_low(world, 500, 30 * SECOND);
    host_halt(replica->options.host);
    trace(world, replica->name, "%s", kind == TROUBLE_CRASH ? "crashes" : "exits");
    if (kind == TROUBLE_CRASH)
        trouble_note(world, kind, replica->name, away);
    if (replica->termination)
        replica->termination->until = world->now + away;
    later(world->host, 0, bury, replica);
    later(world->host, away, come_back, replica);
}

static void on_crash(void *replica)
{
    go_down(replica, TROUBLE_CRASH);
}

static void on_shut_down(void *replica)
{
    go_down(replica, TROUBLE_SIGTERM);
}

static void on_kill(struct timer *timer)
{
    struct replica *replica = container_of(timer, struct replica, kill);
    if (!troubled(replica->world, KIND(FREEZE), replica->name, replica->world->now - GRACE))
        violate(replica->world, "G8", "%s has not exited within its grace period", replica->name);
    on_crash(replica);
}

/* Berth's own probes run nothing, so they need no Lease. */
static void on_sending(void *context, struct slice bytes)
{
    struct replica *replica = context;
    if (slice_begins_nocase(bytes, SLICE("POST ")) || slice_begins_nocase(bytes, SLICE("DELETE ")))
        history_leader_acts(replica->options.history, replica->options.host, "a handler call");
}

static void start(void *context)
{
    struct replica *replica = context;
    struct world *world = replica->world;
    struct link_options *options = &replica->options;
    options->host = host_new(world, replica->name, replica->skew);
    trace(world, replica->name, "starts");
    replica->interface =
        interface_new(replica->lan, options->host, replica->ip,
                      (struct interface_hooks){options->is_controller ? on_sending : NULL, NULL, replica});
    replica->transport = api_link_new(options);
    replica->transport->exec = exec_link_new(options);
    replica->client = kube_client_new(host_process(options->host), replica->transport);
    struct roles_options roles = {
        .controller = options->is_controller,
        .leader_elect = true,
        .gateway = options->is_controller ? NULL : &replica->settings,
        .client = replica->client,
        .sockets = interface_driver(replica->interface),
        .max_descriptors = 65536,
        .system_namespace = "berth-system",
        .agent_image = "berth",
        .host_name = world_format(world, "%s-%d", replica->name, ++replica->lives),
    };
    struct error error;
    replica->roles = roles_start(&roles, &error);
    assert(replica->roles);
}

struct replica *replica_start(struct link_options options, struct lan *lan, bool is_controller, int number,
                              duration skew)
{
    struct world *world = options.world;
    struct replica *replica = world_new(world, struct replica);
    options.is_controller = is_controller;
    options.crash = on_crash;
    options.context = replica;
    *replica = (struct replica){options, world, lan, .skew = skew};
    replica->name = world_format(world, "%s-%d", is_controller ? "controller" : "gateway", number);
    replica->ip = world_format(world, "10.0.%d.%d", is_controller, number + 1);
    address_from_ip(replica->ip, 8080, &replica->address);
    struct flag flags[GATEWAY_MAX_FLAGS];
    gateway_flags(&replica->settings, flags);
    replica->settings.listen = world_format(world, "%s:8080", replica->ip);
    replica->settings.batch_activity = options.batch_activity;
    timer_init(&replica->kill, host_process(world->host), on_kill);
    start(replica);
    return replica;
}

void replica_end(struct replica *replica)
{
    bury(replica);
}

const char *replica_name(const struct replica *replica)
{
    return replica->name;
}

struct host *replica_host(const struct replica *replica)
{
    return replica->options.host && !host_halted(replica->options.host) ? replica->options.host : NULL;
}

const union address *replica_endpoint(const struct replica *replica)
{
    bool ready = replica_host(replica) && !replica->options.is_controller && !roles_not_ready(replica->roles);
    return ready ? &replica->address : NULL;
}

void replica_crash(struct replica *replica)
{
    on_crash(replica);
}

static void take_sigterm(void *context)
{
    struct replica *replica = context;
    roles_shut_down(replica->roles, on_shut_down, replica);
}

void replica_terminate(struct replica *replica)
{
    if (!replica_host(replica) || replica->termination)
        return;
    replica->termination = trouble_note(replica->world, TROUBLE_SIGTERM, replica->name, GRACE + 30 * SECOND);
    later(replica->options.host, 0, take_sigterm, replica);
    timer_start(&replica->kill, GRACE);
}

void replica_freeze(struct replica *replica, duration length)
{
    if (!replica_host(replica))
        return;
    trouble_note(replica->world, TROUBLE_FREEZE, replica->name, length);
    host_freeze(replica->options.host, length);
}

void replica_disturb_watches(struct replica *replica)
{
    if (replica_host(replica))
        api_link_disturb(replica->transport);
}

void replica_check_rest(const struct replica *replica)
{
    size_t sockets = interface_open_sockets(replica->interface);
    size_t execs = exec_link_open_channels(replica->transport->exec);
    size_t calls = api_link_open_transfers(replica->transport);
    AUTO_SNAPSHOT struct snapshot secrets = store_list(replica->world, "secrets");
    if (sockets != !replica->options.is_controller || execs || calls > TRANSFERS_AT_REST + secrets.count)
        violate(replica->world, "G8", "%s rests with %zu sockets, %zu execs and %zu calls", replica->name, sockets,
                execs, calls);
}
