#include "test/sim/users/visit.h"

#include "base/text.h"
#include "test/sim/history/answers.h"
#include "test/sim/net/peer.h"

/* Far beyond any hold and any answer. */
#define LONGEST_WAIT (5 * MINUTE)

struct visit {
    struct users *users;
    struct visit_plan plan;
    struct answer answer;
    struct peer *peer;
    bool over;
};

static void finish(struct visit *visit, bool served)
{
    visit->over = true;
    if (visit->peer)
        peer_close(visit->peer);
    if (visit->plan.done)
        visit->plan.done(visit->plan.context, served);
}

static void judge(struct visit *visit, bool whole, const char *body)
{
    if (visit->over)
        return;
    visit->answer.status = peer_status(visit->peer);
    visit->answer.whole = whole;
    visit->answer.body = body;
    trace(visit->users->world, "user", "request %d gets %s%d %.*s", visit->answer.script.id, whole ? "" : "a cut ",
          visit->answer.status, (int)strcspn(body, "\n"), body);
    finish(visit, answers_judge(visit->users->records, &visit->answer));
}

static void close_socket(void *visit)
{
    judge(visit, true, "");
}

static void on_message(void *context, const struct peer_message *message)
{
    struct visit *visit = context;
    if (message->status == 101)
        later(visit->users->world->host, visit->plan.takes, close_socket, visit);
    else
        judge(visit, true, message->body);
}

static void on_ended(void *visit)
{
    judge(visit, false, "");
}

static void leave(void *context)
{
    struct visit *visit = context;
    if (visit->over)
        return;
    trace(visit->users->world, "user", "gives up on request %d", visit->answer.script.id);
    finish(visit, false);
}

void visit(struct users *users, struct visit_plan plan)
{
    static const struct peer_callbacks callbacks = {on_message, on_ended};
    static const char *const paths[] = {"work", "work", "stream", "socket"};
    static const char *const endings[] = {
        "\r\n", "Content-Length: 5\r\n\r\nhello", "\r\n",
        "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\r\n"};
    struct world *world = users->world;
    struct gateway_choice gateway = users->choose_gateway(users->context);
    struct visit *visit = world_new(world, struct visit);
    struct script script = {++users->last_id, (int)plan.takes};
    *visit = (struct visit){users, plan, {plan.pool->name, gateway.name, script, world->now}};
    if (!gateway.address) {
        later(world->host, 100, leave, visit);
        return;
    }
    AUTO_BUFFER struct buffer target = {0};
    buffer_printf(&target, "/%s/%s/", plan.pool->namespace, plan.pool->name);
    percent_encode(&target, slice_of(plan.key));
    buffer_printf(&target, "%s%s/%s", plan.key ? "/" : "", paths[plan.kind], script_format(script).text);
    const char *method = plan.kind == VISIT_POST ? "POST" : "GET";
    trace(world, "user", "request %d to %s: %s %s", script.id, gateway.name, method, target.data);

    struct socket_driver *driver = interface_driver(users->interface);
    int failure;
    visit->peer = peer_new(world, driver->connect(driver, gateway.address, 0, &failure), false, &callbacks, visit);
    peer_send(visit->peer, "%s %s HTTP/1.1\r\nHost: apps.example.com\r\n%s", method, target.data, endings[plan.kind]);
    later(world->host, plan.patience ? plan.patience : LONGEST_WAIT, plan.patience ? leave : on_ended, visit);
}
