/* Keeps this gateway's GatewayReport: at most four writes in any second, and only a heartbeat at rest. */
#pragma once

#include "kube/client.h"

struct reporter;

struct reporter_options {
    struct kube_client *client;
    const char *namespace; /* of the report */
    const char *host_name;
    const char *pod_name, *pod_uid; /* of the gateway's own Pod, which then owns the report; or NULL */
    /* Gives the report's spec, right before each write. `delivered` tells whether the last one went through. */
    cJSON *(*describe)(void *context, bool delivered);
    void *context;
};

/* Routine writes leave one of the four free for something that cannot wait. */
enum report_urgency { REPORT_AT_ONCE, REPORT_SOON, REPORT_AT_LEISURE };

/* The options' texts must outlive it. */
struct reporter *reporter_new(const struct reporter_options *options);
void reporter_free(struct reporter *reporter);
/* Writes the first report. The caches must have synced. */
void reporter_start(struct reporter *reporter);
/* Whether the report exists, as far as is known. */
bool reporter_registered(const struct reporter *reporter);
/* Something that the report shows has changed. */
void reporter_note(struct reporter *reporter, enum report_urgency urgency);
/* Stops writing and deletes the report. It is done when reporter_registered is false. */
void reporter_withdraw(struct reporter *reporter);
