/* Estimates how much is needed from how often things happen and how long they take (Little's law). Pure. */
#pragma once

#include "api/report.h"

/* An exponentially weighted rate per second, and its variance. Zeroed, it has seen nothing. */
struct rate {
    double mean, variance;
};

void rate_tick(struct rate *rate, double count, double seconds);
/* The rate that is exceeded about one tick in forty. */
double rate_padded(const struct rate *rate);

struct tracker {
    struct rate finished;
    double weight, sum, squares; /* of durations, fading as the rate does */
};

/* `totals` covers the last `seconds`. */
void tracker_tick(struct tracker *tracker, const struct request_totals *totals, double seconds);
/* Concurrent requests to provide for. `present` are in flight or held right now. */
double tracker_load(const struct tracker *tracker, int present);
/* Spares that cover the claims which arrive while one pod starts. */
int tracker_spares(const struct rate *claims, duration start_time, int least, int most);
