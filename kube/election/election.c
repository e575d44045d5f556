/*
 * Reads the Lease, then writes it conditionally. A standby watches it in between, so it sends nothing while the
 * leader renews. A late or lost watch costs only time, since every write names the version that it replaces.
 */
#include "kube/election/election.h"

#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "kube/election/lease.h"
#include "kube/watch.h"

/* Short enough for a second try, on a new connection, before the deadline. */
#define CALL_PATIENCE (3 * SECOND)
#define RESIGN_LIMIT (3 * SECOND)
#define WATCH_TIMEOUT (5 * MINUTE)

static const struct metric leader_status = {
    "berth_leader_election_master_status", "1 while this process holds the Lease, else 0.", METRIC_GAUGE, {"name"}};

struct election {
    struct process *process;
    struct kube_client *client;
    struct election_options options;
    char *identity;

    struct lease_view view;
    bool known; /* the view is recent enough to base a write on; otherwise the Lease is read first */
    /* What the previous leader left. It outlasts a deleted Lease. */
    int64_t inherited;

    bool leading, resigning, resigned_as_leader;
    instant sent_at, deadline;
    struct kube_call *call;
    struct kube_watch *watch;
    struct timer step, expiry, rewatch;
    unsigned failures;
    bool reported;
    void (*resigned)(void *context);
};

bool election_leading(const struct election *election)
{
    return election->leading && clock_monotonic(election->process) < election->deadline;
}

static bool holds(const struct election *election)
{
    return election->view.lease && text_equal(election->view.lease->holder, election->identity);
}

static void set_leading(struct election *election, bool leading)
{
    election->leading = leading;
    series_set(metric_series(election->process, &leader_status, election->options.name), leading);
}

static void depose(struct election *election, const char *why)
{
    if (!election->leading)
        return;
    set_leading(election, false);
    timer_stop(&election->expiry);
    log_warn(election->process, "lost the Lease", "identity", election->identity, "cause", why);
    election->options.deposed(election->options.context);
}

/* Takes the reference. NULL says that there is no Lease. */
static void observe(struct election *election, const struct lease *lease)
{
    struct lease_view *view = &election->view;
    const struct lease *before = view->lease;
    election->known = true;
    if (lease ? before && text_equal(lease->object.version, before->object.version) : !before) {
        object_release(lease);
        return;
    }
    view->vanished_if_held = before && before->holder && !holds(election) && !(lease && lease->holder);
    view->lease = lease;
    if (lease)
        election->inherited = lease->handed_on;
    view->changed_at = clock_monotonic(election->process);
    if (lease && lease->holder && !holds(election) && !(before && text_equal(before->holder, lease->holder)))
        log_info(election->process, "standing by", "leader", lease->holder);
    object_release(before);
}

static const struct lease *decode(const struct kube_response *response)
{
    AUTO_JSON cJSON *json = json_parse(response->body);
    return response->outcome == KUBE_OK ? (const struct lease *)object_decode(&lease_type, json) : NULL;
}

static void stop_watching(struct election *election)
{
    kube_watch_stop(election->watch);
    election->watch = NULL;
    timer_stop(&election->rewatch);
}

/* Reading the Lease again finds a deletion that happened between two watches. */
static void on_rewatch(struct timer *timer)
{
    struct election *election = container_of(timer, struct election, rewatch);
    election->known = false;
    timer_start(&election->step, 0);
}

static void on_watch_ended(void *context, const struct kube_response *response)
{
    struct election *election = context;
    election->watch = NULL;
    timer_start(&election->rewatch, MAX(LEASE_RENEW_INTERVAL / 2, response->retry_after));
}

static void on_event(void *context, const struct kube_watch_event *event)
{
    struct election *election = context;
    if (event->change != KUBE_WATCH_PUT && event->change != KUBE_WATCH_REMOVED)
        return;
    const struct lease *lease = (const struct lease *)kube_item_decode(event->item, &lease_type);
    const struct lease *current = election->view.lease;
    bool news = lease && (!current || version_compare(event->version, current->object.version) > 0);
    if (news)
        observe(election, event->change == KUBE_WATCH_REMOVED ? NULL : object_retain(lease));
    object_release(lease);
    timer_start_by(&election->step, news ? 0 : LEASE_DURATION);
}

static void keep_watching(struct election *election)
{
    if (election->watch || timer_active(&election->rewatch))
        return;
    AUTO_BUFFER struct buffer selector = {0};
    buffer_append_text(&selector, "&fieldSelector=metadata.name%3D");
    percent_encode(&selector, slice_of(election->options.name));
    struct kube_collection leases = {election->client, &lease_type, election->options.namespace, selector.data};
    /* From version 0, a watch begins with the Lease as the server has it cached, so it never expires. */
    election->watch = kube_watch_start(&leases, &(struct kube_watch_options){.version = "0",
                                                                             .timeout = WATCH_TIMEOUT,
                                                                             .answer_within = LEASE_RENEW_DEADLINE,
                                                                             .event = on_event,
                                                                             .ended = on_watch_ended,
                                                                             .context = election});
}

static void retry(struct election *election, const struct kube_response *response)
{
    bool lost_race = response->outcome == KUBE_CONFLICT || response->outcome == KUBE_ALREADY_EXISTS;
    /* A 404 for a patch says that the Lease is gone; for a create, its namespace. */
    bool vanished = response->outcome == KUBE_NOT_FOUND && election->view.lease;
    bool refused = !lost_race && !vanished && response->outcome != KUBE_UNAVAILABLE && response->status != 401;
    if (refused && !election->reported)
        log_error(election->process, "cannot use the Lease; retrying", "namespace", election->options.namespace,
                  "error", response->message, "fix",
                  response->outcome == KUBE_NOT_FOUND ? "create the namespace, or pass another --system-namespace"
                                                      : "grant get, watch, create and patch on leases");
    election->reported |= refused;
    election->known = false;
    duration backoff = random_backoff(election->process, ++election->failures, 20,
                                      election->leading ? SECOND / 2 : LEASE_RENEW_INTERVAL);
    timer_start(&election->step, MAX(backoff, response->retry_after));
}

static void on_read(void *context, const struct kube_response *response)
{
    struct election *election = context;
    const struct lease *lease = decode(response);
    election->call = NULL;
    if (!lease && response->outcome != KUBE_NOT_FOUND) {
        retry(election, response);
        return;
    }
    observe(election, lease);
    timer_start(&election->step, 0);
}

static void on_written(void *context, const struct kube_response *response)
{
    struct election *election = context;
    const struct lease *lease = decode(response);
    election->call = NULL;
    if (!lease) {
        retry(election, response);
        return;
    }
    observe(election, lease);
    election->failures = 0;
    election->reported = false;
    timer_start(&election->step, 0);
    if (election->resigning)
        return;
    /* A process that was frozen must hear that its term ended, even if nobody took over. */
    if (!election_leading(election))
        depose(election, "it was not renewed in time");
    election->deadline = election->sent_at + LEASE_RENEW_DEADLINE;
    duration left = election->deadline - clock_monotonic(election->process);
    if (left <= 0 || election->resigning)
        return;
    timer_start(&election->expiry, left);
    if (election->leading)
        return;
    stop_watching(election);
    set_leading(election, true);
    log_info(election->process, "leading", "identity", election->identity);
    election->options.elected(election->options.context, election->inherited);
}

static void call_server(struct election *election, enum kube_verb verb, const cJSON *body, kube_callback *callback)
{
    struct kube_request request = {verb,         &lease_type,    election->options.namespace, election->options.name,
                                   .body = body, .urgent = true, .patience = CALL_PATIENCE};
    election->call = kube_send(election->client, &request, callback, election);
}

static void write_lease(struct election *election)
{
    const struct election_options *options = &election->options;
    const struct lease *lease = election->view.lease;
    /* A process that resigns without leading has no number of its own, so it passes on what it found. */
    int64_t number = election->inherited;
    if (!election->resigning || election->resigned_as_leader)
        number = options->hand_on(options->context, number, election->resigning);
    AUTO_JSON cJSON *body =
        lease_write(lease, options->namespace, options->name, election->resigning ? NULL : election->identity, number,
                    clock_wall(election->process));
    election->sent_at = clock_monotonic(election->process);
    call_server(election, lease ? KUBE_MERGE_PATCH : KUBE_CREATE, body, on_written);
}

static void finish_resigning(struct election *election)
{
    void (*resigned)(void *context) = election->resigned;
    kube_call_cancel(election->call);
    election->call = NULL;
    timer_stop(&election->step);
    timer_stop(&election->expiry);
    resigned(election->options.context);
}

static void on_step(struct timer *timer)
{
    struct election *election = container_of(timer, struct election, step);
    if (election->call)
        return;
    if (!election->known) {
        call_server(election, KUBE_GET, NULL, on_read);
        return;
    }
    if (election->resigning && !holds(election)) {
        finish_resigning(election);
        return;
    }
    if (election->leading && !holds(election)) {
        timer_start(timer, 0);
        depose(election, election->view.lease ? "another process holds it" : "it was deleted");
        return;
    }
    bool resting = election->leading && !election->failures;
    instant due = resting ? election->sent_at + LEASE_RENEW_INTERVAL : lease_free_at(&election->view);
    if (due <= clock_monotonic(election->process)) {
        write_lease(election);
        return;
    }
    timer_start(timer, due - clock_monotonic(election->process));
    if (!election->leading)
        keep_watching(election);
}

static void on_expiry(struct timer *timer)
{
    struct election *election = container_of(timer, struct election, expiry);
    if (election->resigning)
        finish_resigning(election);
    else
        depose(election, "it was not renewed in time");
}

struct election *election_start(struct kube_client *client, const struct election_options *options)
{
    struct election *election = memory_new(struct election);
    election->process = kube_client_process(client);
    election->client = client;
    election->options = *options;
    election->options.namespace = text_copy(options->namespace);
    election->options.name = text_copy(options->name);
    election->view.identity = election->identity =
        text_format("%s_%016llx", options->host_name, (unsigned long long)random_number(election->process));
    timer_init(&election->step, kube_client_process(client), on_step);
    timer_init(&election->expiry, kube_client_process(client), on_expiry);
    timer_init(&election->rewatch, kube_client_process(client), on_rewatch);
    timer_start(&election->step, 0);
    set_leading(election, false);
    return election;
}

void election_resign(struct election *election, void (*done)(void *context))
{
    election->resigned_as_leader = election_leading(election);
    election->resigning = true;
    election->resigned = done;
    /* One that has never written cannot hold the Lease, and need not ask. */
    bool involved = election->sent_at != 0;
    set_leading(election, false);
    stop_watching(election);
    timer_start(&election->expiry, involved ? RESIGN_LIMIT : 0);
    timer_start(&election->step, 0);
}

void election_free(struct election *election)
{
    if (!election)
        return;
    stop_watching(election);
    kube_call_cancel(election->call);
    timer_stop(&election->step);
    timer_stop(&election->expiry);
    object_release(election->view.lease);
    free((char *)election->options.namespace);
    free((char *)election->options.name);
    free(election->identity);
    free(election);
}
