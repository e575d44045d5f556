#include "test/sim/history/traffic.h"

#include "base/text.h"
#include "test/sim/core/host.h"
#include "test/sim/core/trouble.h"

#define LEASE_PACE (2 * SECOND)
#define REPORT_PACE (10 * SECOND)
/* All the watches of all processes, none of which the server ends sooner than SHORTEST_WATCH. */
#define WATCH_LIMIT 40
#define SHORTEST_WATCH (3 * MINUTE)
/* A gateway also reports when the last pods go, which takes no call of the controller. */
#define MOST_EXTRA_REPORTS 3
#define REPORTS_OF_A_POD 2
/* No run but a flood has work for this many calls in so short a time. */
#define BURST_LIMIT 1000
#define BURST_WINDOW (10 * SECOND)

struct traffic {
    struct records *records;
    instant noise_at;
    struct error noise;
    int64_t renewals, reports, watches; /* since then */
    instant burst_began_at;
    int burst;
};

struct traffic *traffic_new(struct records *records)
{
    struct traffic *traffic = world_new(records->world, struct traffic);
    traffic->records = records;
    return traffic;
}

void traffic_note_try(struct traffic *traffic, const char *target)
{
    struct world *world = traffic->records->world;
    if (world->now >= traffic->burst_began_at + BURST_WINDOW) {
        traffic->burst_began_at = world->now;
        traffic->burst = 0;
    }
    if (++traffic->burst > BURST_LIMIT && !troubled(world, KIND(FLOOD), NULL, 0))
        violate(world, "G8", "Berth calls the API server without a pause: %s", target);
}

void traffic_note(struct traffic *traffic, struct host *host, const char *method, const char *plural,
                  const char *target)
{
    bool reads = text_equal(method, "GET");
    tally(traffic->records->world, API_CALLS);
    /* A standby reads the Lease between two watches. */
    if (strstr(target, "watch=") || (reads && text_equal(plural, "leases"))) {
        traffic->watches++;
    } else if (text_equal(plural, "leases") && host == traffic->records->leader) {
        traffic->renewals++;
    } else if (text_equal(plural, "gatewayreports") && !reads) {
        traffic->reports++;
    } else {
        traffic->noise_at = traffic->records->world->now;
        traffic->renewals = traffic->reports = traffic->watches = 0;
        error_set(&traffic->noise, "%s sends %s %s", host_name(host), method, target);
    }
}

duration traffic_quiet_for(const struct traffic *traffic)
{
    return traffic->records->world->now - traffic->noise_at;
}

const char *traffic_last_noise(const struct traffic *traffic)
{
    return traffic->noise.message;
}

void traffic_check_heartbeats(const struct traffic *traffic, size_t gateways)
{
    duration length = traffic_quiet_for(traffic);
    int64_t extra_reports = traffic->reports / (int64_t)gateways - length / REPORT_PACE;
    int64_t most_extra = MOST_EXTRA_REPORTS;
    map_for_each(pod, &traffic->records->pods.map, struct pod_record, node)
        most_extra += pod->stopped_at >= traffic->noise_at ? REPORTS_OF_A_POD : 0;
    if (llabs(traffic->renewals - length / LEASE_PACE) > 1 || extra_reports < -1 || extra_reports > most_extra ||
        traffic->watches > WATCH_LIMIT * (1 + length / SHORTEST_WATCH))
        violate(traffic->records->world, "G7", "%s at rest had %d renewals, %d reports and %d watches",
                duration_format(length).text, (int)traffic->renewals, (int)traffic->reports, (int)traffic->watches);
}
