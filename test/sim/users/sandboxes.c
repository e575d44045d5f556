#include "test/sim/users/sandboxes.h"

#include "base/text.h"
#include "test/sim/history/sandbox_calls.h"
#include "test/sim/net/peer.h"

/* Far beyond any hold and any write. */
#define LONGEST_WAIT (5 * MINUTE)

struct sandbox_users {
    struct users *users;
    struct pool_plan *pool;
    int *waiting; /* once they insist */
};

struct sandbox_user {
    struct sandbox_users *all;
    struct world *world;
    int number;
    struct sandbox_record *sandbox; /* or NULL */
    const char *token;
    bool connected; /* by its last call, while it insisted */
};

struct exchange {
    struct sandbox_user *user;
    struct user_call call;
    struct peer *peer;
    bool insists, over;
};

static void come(void *context);

static duration choose_pause(const struct sandbox_user *user)
{
    struct world *world = user->world;
    duration left = user->sandbox ? user->sandbox->runs_until - world->now : 0;
    if (left < SECOND || chance(world, 85))
        return roll_low(world, 1, 20 * SECOND);
    return left + (chance(world, 60) ? roll(world, -100, 100) : roll(world, 0, 10 * SECOND));
}

static void take_sandbox(struct sandbox_user *user, const struct user_call *call)
{
    AUTO_JSON cJSON *json = json_parse(slice_of(call->answer.body));
    user->sandbox = call->sandbox;
    user->token = world_copy(user->world, json_string(json_at(json, "envdAccessToken"), ""));
    user->all->pool->sandbox_ids[user->number] = call->sandbox->id;
    if (!json_is(json_at(json, "sandboxID"), call->sandbox->id))
        violate(user->world, "HTTP", "a create got another's answer: %s", call->answer.body);
}

static void finish(struct exchange *exchange, bool whole, const char *body)
{
    struct sandbox_user *user = exchange->user;
    struct user_call *call = &exchange->call;
    if (exchange->over)
        return;
    exchange->over = true;
    call->answer.status = peer_status(exchange->peer);
    call->answer.whole = whole;
    call->answer.body = body;
    trace(user->world, "user", "sandbox call %d gets %s%d %.*s", call->answer.script.id, whole ? "" : "a cut ",
          call->answer.status, (int)strcspn(body, "\n"), body);
    bool acknowledged = sandbox_calls_judge(user->all->users->records, call);
    if (acknowledged && call->kind == CALL_CREATE)
        take_sandbox(user, call);
    else if (call->answer.status == 404)
        user->sandbox = NULL;
    peer_close(exchange->peer);
    user->connected = acknowledged && exchange->insists;
    if (user->connected && call->kind == CALL_WRITE)
        --*user->all->waiting;
    else
        later(user->world->host, exchange->insists ? SECOND : choose_pause(user), come, user);
}

static void on_message(void *exchange, const struct peer_message *message)
{
    finish(exchange, true, message->body);
}

static void on_ended(void *exchange)
{
    finish(exchange, false, "");
}

static enum call_kind choose_kind(const struct sandbox_user *user)
{
    if (!user->sandbox)
        return CALL_CREATE;
    if (user->all->waiting)
        return user->connected ? CALL_WRITE : CALL_CONNECT;
    int64_t habit = roll(user->world, 0, 99);
    if (habit < 10 && user->all->pool->has_volumes)
        return CALL_PAUSE;
    if (habit < 60)
        return habit < 45 ? CALL_WRITE : CALL_READ;
    return habit < 78 ? CALL_SET_TIMEOUT : habit < 95 ? CALL_CONNECT : CALL_KILL;
}

static struct sandbox_record *plan_sandbox(const struct sandbox_user *user, int number)
{
    struct sandbox_record *sandbox = records_sandbox(user->all->users->records, number);
    sandbox->pauses = user->all->pool->has_volumes && chance(user->world, 60);
    sandbox->resumes = chance(user->world, 65);
    sandbox->shortened_to = NEVER;
    return sandbox;
}

static const char *print_body(struct world *world, const struct user_call *call)
{
    int seconds = (int)(call->timeout / SECOND);
    if (call->kind != CALL_CREATE)
        return seconds ? world_format(world, "{\"timeout\":%d}", seconds) : call->kind == CALL_WRITE ? "hello" : "";
    return world_format(world,
                        "{\"templateID\":\"%s\",\"timeout\":%d,\"metadata\":{\"number\":\"%d\"},\"autoPause\":%s,"
                        "\"autoResume\":{\"enabled\":%s}}",
                        call->answer.pool, seconds, call->answer.script.id, call->sandbox->pauses ? "true" : "false",
                        call->sandbox->resumes ? "true" : "false");
}

static void send_call(const struct exchange *exchange)
{
    static const char *const endings[] = {"", "/connect", "/timeout", "/pause", ""};
    const struct sandbox_user *user = exchange->user;
    const struct user_call *call = &exchange->call;
    struct world *world = user->world;
    const char *id = call->sandbox->id;
    const char *method = call->kind == CALL_KILL ? "DELETE" : call->kind == CALL_READ ? "GET" : "POST";
    const char *path = "/sandboxes", *fields = "X-API-Key: " TEMPLATE_API_KEY, *body = print_body(world, call);
    if (call->kind >= CALL_WRITE) {
        path = world_format(world, "/files?path=/%s/%s", id, script_format(call->answer.script).text);
        fields = world_format(world, "E2b-Sandbox-Id: %s\r\nX-Access-Token: %s", id, user->token);
    } else if (call->kind != CALL_CREATE) {
        path = world_format(world, "/sandboxes/%s%s", id, endings[call->kind]);
    }
    trace(world, "user", "sandbox call %d to %s: %s %s %s", call->answer.script.id, call->answer.gateway, method, path,
          body);
    peer_send(exchange->peer,
              "%s /_sandboxes/%s%s HTTP/1.1\r\nHost: apps.example.com\r\n%s\r\nContent-Length: %zu\r\n\r\n%s", method,
              user->all->pool->namespace, path, fields, strlen(body), body);
}

static void come(void *context)
{
    static const struct peer_callbacks callbacks = {on_message, on_ended};
    struct sandbox_user *user = context;
    struct users *users = user->all->users;
    struct world *world = user->world;
    struct gateway_choice gateway = users->choose_gateway(users->context);
    if (!gateway.address || (world->now >= users->until && !user->all->waiting)) {
        later(world->host, SECOND, come, user);
        return;
    }
    struct exchange *exchange = world_new(world, struct exchange);
    struct user_call *call = &exchange->call;
    struct script script = {++users->last_id, (int)roll_low(world, 1, SECOND)};
    *exchange = (struct exchange){user, {choose_kind(user)}, .insists = user->all->waiting != NULL};
    call->sandbox = call->kind == CALL_CREATE ? plan_sandbox(user, script.id) : user->sandbox;
    call->timeout = call->kind <= CALL_SET_TIMEOUT ? roll(world, 5, TEMPLATE_MAX_TIMEOUT) * SECOND : 0;
    call->answer = (struct answer){user->all->pool->name, gateway.name, script, world->now};
    sandbox_calls_note(call);

    struct socket_driver *driver = interface_driver(users->interface);
    int failure;
    exchange->peer =
        peer_new(world, driver->connect(driver, gateway.address, 0, &failure), false, &callbacks, exchange);
    send_call(exchange);
    later(world->host, LONGEST_WAIT, on_ended, exchange);
}

struct sandbox_users *sandboxes_start(struct users *users, struct pool_plan *pool)
{
    struct world *world = users->world;
    struct sandbox_users *all = world_new(world, struct sandbox_users);
    *all = (struct sandbox_users){users, pool};
    for (int i = 0; i < pool->key_count; i++) {
        struct sandbox_user *user = world_new(world, struct sandbox_user);
        *user = (struct sandbox_user){all, world, i};
        later(world->host, roll(world, 0, 20 * SECOND), come, user);
    }
    return all;
}

void sandboxes_insist(struct sandbox_users *all, int *waiting)
{
    all->waiting = waiting;
    *waiting += all->pool->key_count;
}
