/* Stands for election, and runs a term for as long as this process leads. */
#include "controller/controller.h"

#include "base/log.h"
#include "base/text.h"
#include "controller/pod_client.h"
#include "controller/term.h"
#include "informer/freshness.h"
#include "kube/election/election.h"

/* How often a state that has no event of its own is looked at: caches syncing, and a term winding down. */
#define CHECK_INTERVAL 20
/* Below the 30 s that a pod has to terminate. */
#define WIND_DOWN_LIMIT (20 * SECOND)
/* A leader stops 10 s after its last renewal, so the epochs that it issues until then stay below this. */
#define EPOCH_RESERVE (15 * SECOND)

struct refresh {
    struct controller *controller;
    struct informer *cache;
    struct freshness_wait *wait;
};

struct controller {
    struct process *process;
    struct controller_options options;
    struct pod_client *pod_client;
    struct kube_fence fence;
    struct election *election;
    struct timer check;
    struct refresh refreshes[CACHE_COUNT];
    struct term *term;
    int64_t last_epoch; /* between terms */
    instant wind_down_until;
    void (*done)(void *context);
    void *done_context;
};

static bool fence_open(const struct kube_fence *fence)
{
    const struct controller *controller = container_of(fence, struct controller, fence);
    return !controller->options.leader_elect || (controller->election && election_leading(controller->election));
}

static void begin_term(struct controller *controller)
{
    const struct controller_options *options = &controller->options;
    struct runtime settings = {
        .process = controller->process,
        .pod_client = pod_client_http(controller->pod_client),
        .client = options->client,
        .caches = options->caches,
        .agent_image = options->agent_image,
        .namespace = options->namespace,
        .system_namespace = options->system_namespace,
        .fence = &controller->fence,
    };
    controller->term = term_begin(&settings, controller->last_epoch);
}

static void end_term(struct controller *controller)
{
    for (size_t i = 0; i < CACHE_COUNT; i++) {
        freshness_cancel(controller->refreshes[i].wait);
        controller->refreshes[i].wait = NULL;
    }
    if (!controller->term)
        return;
    controller->last_epoch = term_last_epoch(controller->term);
    term_end(controller->term);
    controller->term = NULL;
}

static void on_cache_fresh(void *context, const char *failure)
{
    struct refresh *refresh = context;
    refresh->wait = NULL;
    if (failure) {
        log_warn(refresh->controller->process, "cannot lead until the caches are fresh", "error", failure);
        refresh->wait = freshness_wait_now(refresh->cache, 10 * SECOND, on_cache_fresh, refresh);
    }
    for (size_t i = 0; i < CACHE_COUNT; i++) {
        if (refresh->controller->refreshes[i].wait)
            return;
    }
    begin_term(refresh->controller);
}

/* The caches must hold all that the last leader wrote before anything is decided from them (G3). */
static void on_elected(void *context, int64_t handed_on)
{
    struct controller *controller = context;
    controller->last_epoch = MAX(controller->last_epoch, handed_on);
    for (size_t i = 0; i < CACHE_COUNT; i++) {
        struct refresh *refresh = &controller->refreshes[i];
        *refresh = (struct refresh){controller, controller->options.caches.all[i]};
        refresh->wait = freshness_wait_now(refresh->cache, 10 * SECOND, on_cache_fresh, refresh);
    }
}

static void on_deposed(void *context)
{
    end_term(context);
}

static int64_t epoch_to_hand_on(void *context, int64_t stored, bool releasing)
{
    const struct controller *controller = context;
    int64_t last = controller->term ? term_last_epoch(controller->term) : controller->last_epoch;
    if (releasing)
        return last ? last : stored;
    instant now = clock_wall(controller->process);
    return MAX(stored, MAX(last, now) + EPOCH_RESERVE);
}

/* A standby stands for election only with warm caches, so that winning means leading at once. */
static void join_when_synced(struct timer *timer)
{
    struct controller *controller = container_of(timer, struct controller, check);
    const struct controller_options *options = &controller->options;
    for (size_t i = 0; i < CACHE_COUNT; i++) {
        if (!informer_synced(options->caches.all[i])) {
            timer_start(timer, CHECK_INTERVAL);
            return;
        }
    }
    if (!options->leader_elect) {
        on_elected(controller, 0);
        return;
    }
    AUTO_FREE char *name =
        options->namespace ? text_format("berth-controller-%s", options->namespace) : text_copy("berth-controller");
    struct election_options election = {
        options->system_namespace, name, controller, on_elected, on_deposed, epoch_to_hand_on, options->host_name};
    controller->election = election_start(options->client, &election);
}

struct controller *controller_start(const struct controller_options *options)
{
    struct controller *controller = memory_new(struct controller);
    controller->process = kube_client_process(options->client);
    controller->options = *options;
    controller->pod_client = pod_client_new(controller->process, options->sockets);
    controller->fence.open = fence_open;
    term_prepare(&options->caches);
    timer_init(&controller->check, controller->process, join_when_synced);
    timer_start(&controller->check, 0);
    return controller;
}

static void on_resigned(void *context)
{
    struct controller *controller = context;
    controller->done(controller->done_context);
}

static void resign_when_settled(struct timer *timer)
{
    struct controller *controller = container_of(timer, struct controller, check);
    if (controller->term && !term_wind_down(controller->term) &&
        clock_monotonic(controller->process) < controller->wind_down_until) {
        timer_start(timer, CHECK_INTERVAL);
        return;
    }
    end_term(controller);
    if (controller->election)
        election_resign(controller->election, on_resigned);
    else
        on_resigned(controller);
}

void controller_shut_down(struct controller *controller, void (*done)(void *context), void *context)
{
    controller->done = done;
    controller->done_context = context;
    controller->wind_down_until = clock_monotonic(controller->process) + WIND_DOWN_LIMIT;
    timer_stop(&controller->check);
    timer_init(&controller->check, controller->process, resign_when_settled);
    timer_start(&controller->check, 0);
}

void controller_free(struct controller *controller)
{
    if (!controller)
        return;
    timer_stop(&controller->check);
    end_term(controller);
    if (controller->election)
        election_free(controller->election);
    pod_client_free(controller->pod_client);
    free(controller);
}
