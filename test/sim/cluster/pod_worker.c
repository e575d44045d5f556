#include "test/sim/cluster/pod_worker.h"

#include "base/text.h"
#include "test/sim/cluster/agent.h"
#include "test/sim/cluster/app_server.h"
#include "test/sim/cluster/pod_status.h"
#include "test/sim/core/trouble.h"

#define CRASH_BACKOFF (10 * SECOND)

struct pod_worker {
    struct pod_worker_options options;
    struct world *world;
    struct pod_record *pod;
    struct app *app;
    struct shell *shell;
    struct interface *interface; /* while it has an address */
    struct app_server *server;   /* while the app listens */
    struct pod_status status;
    instant listens_at;
    bool probe_passed, reporting, cut_off;
    bool deleted, stopping;
};

static void report(void *context)
{
    struct pod_worker *worker = context;
    worker->reporting = false;
    if (worker->cut_off)
        return;
    if (worker->status.ip)
        pod_status_write(worker->world, worker->pod, &worker->status);
    if (worker->status.ended && worker->deleted)
        store_delete(worker->world, worker->pod->object, "'gracePeriodSeconds':0,");
}

static const cJSON *app_spec(const struct pod_worker *worker)
{
    return json_first(stored_at(worker->pod->object, "spec", "containers"));
}

static void changed(struct pod_worker *worker)
{
    struct pod_status *status = &worker->status;
    bool ready = status->app.phase == CONTAINER_RUNNING && status->sidecar.phase == CONTAINER_RUNNING &&
                 (worker->probe_passed || !json_at(app_spec(worker), "readinessProbe"));
    if (ready != status->ready || !status->readiness_changed_at)
        status->readiness_changed_at = world_wall(worker->world);
    status->ready = ready;
    if (!worker->reporting)
        later(worker->world->host, roll_low(worker->world, 30, 1200), report, worker);
    worker->reporting = true;
}

static void pass_probe(void *context)
{
    struct pod_worker *worker = context;
    worker->probe_passed = worker->server != NULL;
    changed(worker);
}

static void begin_listening(void *context)
{
    struct pod_worker *worker = context;
    if (!worker->pod->life || worker->server || worker->world->now != worker->listens_at)
        return;
    worker->server = app_server_start(worker->world, worker->app, worker->interface);
    later(worker->world->host, roll(worker->world, 0, SECOND), pass_probe, worker);
}

static void start_app(struct pod_worker *worker)
{
    /* A container counts as running only when its postStart hook has seen the agent listen. */
    duration takes = agent_runs_in(worker->pod) ? 1 : roll_low(worker->world, 1, 600);
    app_start(worker->app);
    worker->status.app.phase = CONTAINER_RUNNING;
    worker->status.app.exit_code = 0;
    worker->listens_at = worker->world->now + takes;
    later(worker->world->host, takes, begin_listening, worker);
    changed(worker);
}

static void stop_app(struct pod_worker *worker, bool crashed, int exit_code)
{
    if (!worker->pod->life)
        return;
    app_stop(worker->app, crashed);
    app_server_stop(worker->server);
    worker->server = NULL;
    worker->probe_passed = false;
    worker->status.app.phase = CONTAINER_EXITED;
    worker->status.app.exit_code = exit_code;
}

static void release_address(void *context)
{
    struct pod_worker *worker = context;
    if (!worker->interface)
        return;
    interface_remove(worker->interface);
    addresses_give_back(worker->options.addresses, worker->status.ip);
    worker->interface = NULL;
}

static void end_pod(struct pod_worker *worker, bool crashed, int exit_code)
{
    stop_app(worker, crashed, exit_code);
    worker->status.sidecar.phase = worker->status.other.phase = CONTAINER_EXITED;
    worker->status.ended = true;
    later(worker->world->host, roll(worker->world, 10, 300), release_address, worker);
    changed(worker);
}

static void on_dialled(void *context, struct host *by, bool accepted)
{
    struct pod_worker *worker = context;
    history_dialled(worker->options.history, worker->pod, by, accepted);
}

static void start_containers(void *context)
{
    struct pod_worker *worker = context;
    if (worker->status.ended)
        return;
    worker->status.ip = addresses_take(worker->options.addresses);
    worker->interface = interface_new(worker->options.lan, worker->world->host, worker->status.ip,
                                      (struct interface_hooks){.dialled = on_dialled, .context = worker});
    interface_cut_off(worker->interface, worker->cut_off);
    worker->status.sidecar.phase = worker->status.other.phase = CONTAINER_RUNNING;
    if (text_has_prefix(json_string(json_at(app_spec(worker), "image"), ""), "bad"))
        changed(worker);
    else
        start_app(worker);
}

struct pod_worker *pod_worker_start(struct pod_worker_options options, struct pod_record *pod)
{
    struct world *world = options.world;
    struct pod_worker *worker = world_new(world, struct pod_worker);
    *worker = (struct pod_worker){options, world, pod, app_new(world, options.history, pod)};
    worker->shell = shell_new(world, worker->app);
    bool slow = trouble_strikes(world, TROUBLE_SLOW_START, NULL, NULL, 70);
    later(world->host, roll(world, 300, slow ? 40 * SECOND : 1200), start_containers, worker);
    return worker;
}

static void exit_when_done(void *context)
{
    struct pod_worker *worker = context;
    if (worker->status.ended)
        return;
    if (worker->pod->open.length)
        later(worker->world->host, 100, exit_when_done, worker);
    else
        end_pod(worker, false, 0);
}

/* Most apps exit at once, some finish their work first, and some must be killed. */
static void send_sigterm(void *context)
{
    struct pod_worker *worker = context;
    int64_t manner = roll(worker->world, 0, 9);
    if (worker->status.ended)
        return;
    if (manner < 5 || !worker->pod->life) {
        end_pod(worker, false, 0);
    } else if (manner < 9) {
        app_server_stop_listening(worker->server);
        exit_when_done(worker);
    }
}

static void send_sigkill(void *context)
{
    struct pod_worker *worker = context;
    if (!worker->status.ended)
        end_pod(worker, false, KILLED);
}

static void stop_if_deleted(struct pod_worker *worker)
{
    if (!worker->deleted || worker->cut_off || worker->stopping)
        return;
    worker->stopping = true;
    duration sleep = json_integer(json_at(app_spec(worker), "lifecycle", "preStop", "sleep", "seconds"), 0) * SECOND;
    duration grace = stored_number(worker->pod->object, "metadata", "deletionGracePeriodSeconds") * SECOND;
    later(worker->world->host, worker->pod->life ? sleep : 0, send_sigterm, worker);
    later(worker->world->host, grace, send_sigkill, worker);
    if (worker->status.ended)
        changed(worker);
}

void pod_worker_delete(struct pod_worker *worker)
{
    worker->deleted = true;
    stop_if_deleted(worker);
}

void pod_worker_kill(struct pod_worker *worker)
{
    if (!worker->status.ended)
        end_pod(worker, true, KILLED);
}

void pod_worker_cut_off(struct pod_worker *worker, bool cut_off)
{
    worker->cut_off = cut_off;
    if (worker->interface)
        interface_cut_off(worker->interface, cut_off);
    if (cut_off)
        return;
    stop_if_deleted(worker);
    changed(worker);
}

static void restart_app(void *context)
{
    struct pod_worker *worker = context;
    if (worker->status.ended || worker->stopping)
        return;
    worker->status.app.restarts++;
    start_app(worker);
}

bool pod_worker_crash_app(struct pod_worker *worker)
{
    if (!worker->pod->life)
        return false;
    stop_app(worker, true, 1);
    if (!text_equal(stored_text(worker->pod->object, "spec", "restartPolicy"), "Never")) {
        duration pause = worker->status.app.restarts ? CRASH_BACKOFF : roll(worker->world, 100, SECOND);
        later(worker->world->host, pause, restart_app, worker);
        /* After a quick restart, the first status that anyone sees has the new container running. */
        if (pause == CRASH_BACKOFF || chance(worker->world, 50))
            changed(worker);
    } else if (app_spec(worker)->next) {
        changed(worker);
    } else {
        end_pod(worker, true, 1);
    }
    return true;
}

static void restart_sidecar(void *context)
{
    struct pod_worker *worker = context;
    if (worker->status.ended)
        return;
    worker->status.sidecar = (struct container_status){CONTAINER_RUNNING, worker->status.sidecar.restarts + 1};
    changed(worker);
}

bool pod_worker_crash_sidecar(struct pod_worker *worker)
{
    const cJSON *first = json_first(stored_at(worker->pod->object, "spec", "initContainers"));
    if (worker->status.sidecar.phase != CONTAINER_RUNNING || !json_at(first, "restartPolicy"))
        return false;
    worker->status.sidecar.phase = CONTAINER_EXITED;
    worker->status.sidecar.exit_code = 1;
    later(worker->world->host, roll(worker->world, 100, SECOND), restart_sidecar, worker);
    changed(worker);
    return true;
}

bool pod_worker_fail(struct pod_worker *worker)
{
    if (!worker->pod->life)
        return false;
    worker->status.failure = "Evicted";
    end_pod(worker, true, KILLED);
    return true;
}

bool pod_worker_cut_connections(struct pod_worker *worker)
{
    return worker->interface && interface_reset_connections(worker->interface);
}

struct shell *pod_worker_shell(const struct pod_worker *worker)
{
    return worker->pod->life ? worker->shell : NULL;
}
