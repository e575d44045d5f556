#include "test/sim/berth/api_link.h"

#include "base/text.h"
#include "test/sim/api/status.h"
#include "test/sim/core/trouble.h"

#include <assert.h>

/* The API server gives a request up after about this long. */
#define LATEST_COMMIT (34 * SECOND)

struct api_link {
    struct kube_transport transport;
    struct link_options options;
    struct world *world;
    struct list transfers;
};

struct transfer {
    struct kube_transfer handle;
    struct list_node node;
    struct api_link *link;
    struct kube_transfer_request request; /* with copies of its texts once it is sent */
    struct author author;
    const char *plural;
    bool writes, closed;
    bool crashes; /* its process, once it has reached the server */

    struct api_watch *watch;
    struct trouble *silenced_by;
    bool pumping;
    instant last_due; /* of its parcels, which keeps them in order */
};

/* Part of an answer, on its way to the process. */
struct parcel {
    struct transfer *transfer;
    int status; /* if it begins the answer */
    const char *body;
    bool ends;
    const char *failure;
};

static struct trouble *strikes(const struct transfer *transfer, enum trouble_kind kind, int percent)
{
    const struct api_link *link = transfer->link;
    return trouble_strikes(link->world, kind, host_name(link->options.host), transfer->plural, percent);
}

static void deliver(void *context)
{
    const struct parcel *parcel = context;
    const struct transfer *transfer = parcel->transfer;
    const struct kube_transfer_request *request = &transfer->request;
    struct slice body = slice_of(parcel->body);
    if (parcel->status && !transfer->closed)
        request->callbacks->head(request->context, parcel->status, parcel->status == 429 ? SECOND : 0);
    if (request->streamed && parcel->status < 300 && body.length) {
        size_t split = (size_t)roll(transfer->link->world, 1, (int64_t)body.length * 8);
        for (struct slice piece; body.length && !transfer->closed; body = slice_after(body, piece.length)) {
            piece = (struct slice){body.data, MIN(split, body.length)};
            request->callbacks->data(request->context, piece);
            split = body.length;
        }
    }
    if (parcel->ends && !transfer->closed)
        request->callbacks->end(request->context, &(struct kube_transfer_end){parcel->failure, body});
}

static void post(struct parcel parcel, duration delay)
{
    struct transfer *transfer = parcel.transfer;
    struct world *world = transfer->link->world;
    struct parcel *kept = world_new(world, struct parcel);
    *kept = parcel;
    transfer->last_due = MAX(transfer->last_due, world->now + delay);
    later(transfer->link->options.host, transfer->last_due - world->now, deliver, kept);
}

static void stop_watch(struct transfer *transfer)
{
    api_watch_close(transfer->watch);
    transfer->watch = NULL;
}

static void break_off(struct transfer *transfer, const char *failure)
{
    stop_watch(transfer);
    post((struct parcel){transfer, .ends = true, .failure = failure}, 1);
}

/* Half of the outages are like that, and the others refuse. Takes NULL. */
static bool drops_packets(const struct trouble *outage)
{
    return outage && outage->from % 2;
}

static void pump(void *context)
{
    struct transfer *transfer = context;
    struct world *world = transfer->link->world;
    transfer->pumping = false;
    if (!transfer->watch)
        return;
    transfer->silenced_by = strikes(transfer, TROUBLE_SILENT_WATCH, 100);
    if (transfer->silenced_by) {
        transfer->silenced_by->victims++;
        stop_watch(transfer);
        return;
    }
    const struct trouble *outage = strikes(transfer, TROUBLE_OUTAGE, 100);
    if (drops_packets(outage))
        transfer->last_due = MAX(transfer->last_due, outage->until);
    if ((outage && !drops_packets(outage)) || strikes(transfer, TROUBLE_COMPACTION, 100) ||
        strikes(transfer, TROUBLE_CUT_WATCH, 50)) {
        break_off(transfer, "connection reset");
        return;
    }
    struct buffer events = {0};
    while (api_watch_read(transfer->watch, &events))
        continue;
    const struct trouble *late = events.length ? strikes(transfer, TROUBLE_LATE_WATCH, 100) : NULL;
    struct parcel parcel = {transfer, 0, world_take(world, &events), api_watch_ended(transfer->watch)};
    if (text_has_prefix(parcel.body, "{\"type\":\"ERROR\""))
        tally(world, EXPIRED_WATCHES);
    if (parcel.ends)
        stop_watch(transfer);
    post(parcel, late ? roll(world, 0, late->until - world->now) : roll_low(world, 0, 15));
}

static void pump_soon(void *context)
{
    struct transfer *transfer = context;
    if (!transfer->pumping)
        later(transfer->link->world->host, 0, pump, transfer);
    transfer->pumping = true;
}

/* The status with which a fault keeps the request from the store, or 0. */
static int refuse(struct transfer *transfer, struct buffer *out)
{
    if (strikes(transfer, TROUBLE_THROTTLING, 60))
        return api_status_failure(out, 429, "TooManyRequests", "too many requests, please try again later");
    if (strikes(transfer, TROUBLE_SERVER_ERROR, 30))
        return api_status_failure(out, 500, "InternalError", "etcdserver: leader changed");
    if (transfer->writes && text_list_has("pods," CLAIMS, transfer->plural) && strikes(transfer, TROUBLE_ADMISSION, 80))
        return api_status_failure(out, chance(transfer->link->world, 50) ? 403 : 500, "Forbidden",
                                  "admission webhook \"policy\" denied the request: not today");
    return 0;
}

static int ask_server(struct transfer *transfer, struct buffer *out)
{
    const struct kube_transfer_request *request = &transfer->request;
    struct world *world = transfer->link->world;
    struct api_request call = {request->method,         request->target,   request->accept, request->content_type,
                               slice_of(request->body), &transfer->author, pump_soon,       transfer};
    struct api_response response = api_server_handle(world->api, &call, out);
    transfer->watch = response.watch;
    if (response.status == 501 || response.status == 400)
        violate(world, "model", "%s %s: %s", request->method, request->target, out->data);
    if (response.status == 409)
        tally(world, CONFLICTS);
    if (!transfer->writes || !strikes(transfer, TROUBLE_SERVER_ERROR, 30))
        return response.status;
    buffer_free(out);
    return api_status_failure(out, 500, "InternalError", "etcdserver: request timed out");
}

static void arrive(void *context)
{
    struct transfer *transfer = context;
    struct api_link *link = transfer->link;
    const char *name = host_name(link->options.host);
    if (transfer->closed && !transfer->writes)
        return;
    struct buffer out = {0};
    int status = refuse(transfer, &out);
    status = status ? status : ask_server(transfer, &out);
    struct parcel parcel = {transfer, status, world_take(link->world, &out), !transfer->watch};
    if (status >= 400)
        trace(link->world, name, "gets %d for %s %s", status, transfer->request.method, transfer->request.target);
    if (transfer->crashes) {
        link->options.crash(link->options.context);
    } else if (!transfer->watch && strikes(transfer, TROUBLE_LOST_ANSWER, 40)) {
        trace(link->world, name, "loses the answer to %s %s", transfer->request.method, transfer->request.target);
        if (chance(link->world, 70))
            break_off(transfer, "connection reset");
    } else {
        post(parcel, roll_low(link->world, 0, 15));
        if (transfer->watch)
            pump_soon(transfer);
    }
}

static const char *plural_in(struct world *world, const char *target)
{
    struct slice path = {target, strcspn(target, "?")};
    struct slice segment = slice_take(&path, '/');
    for (int skip = text_has_prefix(target, "/apis/") ? 4 : 3; skip; skip--)
        segment = slice_take(&path, '/');
    if (slice_equal(segment, SLICE("namespaces"))) {
        slice_take(&path, '/');
        segment = slice_take(&path, '/');
    }
    return world_keep(world, text_from_slice(segment));
}

/* Heartbeats would take most of these crashes, and nothing rests on a single one. */
static bool crashes_at(struct transfer *transfer, enum trouble_kind kind)
{
    bool worthy = transfer->writes && !text_list_has("leases,events,gatewayreports", transfer->plural);
    struct trouble *trouble = worthy ? strikes(transfer, kind, 30) : NULL;
    if (trouble)
        trouble->until = transfer->link->world->now;
    return trouble != NULL;
}

static void send_request(void *context)
{
    struct transfer *transfer = context;
    struct api_link *link = transfer->link;
    struct world *world = link->world;
    struct kube_transfer_request *request = &transfer->request;
    if (transfer->closed || host_halted(link->options.host))
        return;
    transfer->plural = plural_in(world, request->target);
    transfer->writes = !text_equal(request->method, "GET");
    traffic_note_try(link->options.traffic, request->target);
    const struct trouble *outage = strikes(transfer, TROUBLE_OUTAGE, 100);
    if (drops_packets(outage) && request->callbacks->may_send(request->context))
        return;
    if (outage || !request->callbacks->may_send(request->context)) {
        break_off(transfer, "connection refused");
        return;
    }
    if (crashes_at(transfer, TROUBLE_CRASH_BEFORE_WRITE)) {
        link->options.crash(link->options.context);
        return;
    }
    transfer->crashes = crashes_at(transfer, TROUBLE_CRASH_AFTER_WRITE);
    transfer->author = (struct author){link->options.host, world->now};
    request->target = world_copy(world, request->target);
    request->accept = world_copy(world, request->accept);
    request->content_type = world_copy(world, request->content_type);
    request->body = world_copy(world, request->body);
    request->method = world_copy(world, request->method);
    traffic_note(link->options.traffic, link->options.host, request->method, transfer->plural, request->target);
    if (link->options.is_controller && transfer->writes && !text_list_has("leases,events", transfer->plural))
        history_leader_acts(link->options.history, link->options.host, request->target);

    duration usual = transfer->writes ? link->options.write_latency : 2;
    bool late = transfer->crashes ? chance(world, 40) : transfer->writes && strikes(transfer, TROUBLE_LATE_COMMIT, 30);
    if (late && transfer->crashes)
        trouble_note(world, TROUBLE_LATE_COMMIT, host_name(link->options.host), 0);
    later(world->host, late ? roll(world, usual, LATEST_COMMIT) : roll(world, usual / 2, usual * 3 / 2), arrive,
          transfer);
    /* Such a write can land under the next leader. */
    if (late && (transfer->crashes || (link->options.is_controller && chance(world, 3)))) {
        transfer->crashes = false;
        link->options.crash(link->options.context);
    }
}

static struct kube_transfer *start(struct kube_transport *transport, const struct kube_transfer_request *request)
{
    struct api_link *link = container_of(transport, struct api_link, transport);
    struct transfer *transfer = world_new(link->world, struct transfer);
    *transfer = (struct transfer){{transport}, .link = link, .request = *request};
    list_append(&link->transfers, &transfer->node);
    later(link->options.host, 0, send_request, transfer);
    return &transfer->handle;
}

static void close_transfer(struct kube_transfer *handle)
{
    struct transfer *transfer = container_of(handle, struct transfer, handle);
    assert(!transfer->closed);
    transfer->closed = true;
    list_remove(&transfer->node);
    stop_watch(transfer);
    if (transfer->silenced_by) {
        transfer->silenced_by->victims--;
        transfer->silenced_by->last_victim_at = transfer->link->world->now;
    }
}

/* Each transfer fails or goes silent by itself, so there is no shared connection to replace. */
static void reconnect(UNUSED struct kube_transport *transport, UNUSED enum kube_lane lane)
{
}

struct kube_transport *api_link_new(const struct link_options *options)
{
    struct api_link *link = world_new(options->world, struct api_link);
    *link = (struct api_link){{"the simulation", NULL, start, close_transfer, reconnect}, *options, options->world};
    return &link->transport;
}

void api_link_disturb(struct kube_transport *transport)
{
    list_for_each(transfer, &container_of(transport, struct api_link, transport)->transfers, struct transfer, node) {
        if (transfer->watch)
            pump_soon(transfer);
    }
}

size_t api_link_open_transfers(const struct kube_transport *transport)
{
    return container_of(transport, const struct api_link, transport)->transfers.length;
}
