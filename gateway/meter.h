/* The gateway's metrics for one pool, never for a key. A zeroed meter counts requests that named no known pool. */
#pragma once

#include "base/metrics.h"
#include "base/object.h"
#include "gateway/refusal.h"

/* How a request ended. */
struct outcome {
    int status; /* 0 if the client got no answer */
    bool refused;
    enum refusal_reason reason;
    bool stream; /* a socket or an open-ended answer, whose length says nothing about load */
};

struct meter {
    struct process *process;
    char *namespace, *pool;
    struct series *answers[6]; /* by the first digit of the status */
    struct series *refusals[REFUSAL_REASON_COUNT];
    struct series *durations, *holds, *in_flight, *held;
};

void meter_init(struct meter *meter, struct process *process, const struct object *pool);
/* Removes its series. */
void meter_destroy(struct meter *meter);
void meter_count(struct meter *meter, const struct outcome *outcome);
void meter_set_load(struct meter *meter, int in_flight, int held);
