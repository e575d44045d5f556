/* Fading means and variances, padded so that most bursts fit. */
#include "controller/pool/tracker.h"

#include <math.h>

#define TIME_CONSTANT_SECONDS 15.0
#define DEVIATIONS 1.96
/* An average never quite decays to zero. Below this share of an instance, it is no reason to keep one. */
#define NEGLIGIBLE 0.01

static double weight_of(double seconds)
{
    return 1 - exp(-seconds / TIME_CONSTANT_SECONDS);
}

void rate_tick(struct rate *rate, double count, double seconds)
{
    double weight = weight_of(seconds);
    double difference = count / seconds - rate->mean;
    rate->variance = (1 - weight) * (rate->variance + weight * difference * difference);
    rate->mean += weight * difference;
}

double rate_padded(const struct rate *rate)
{
    return rate->mean + DEVIATIONS * sqrt(rate->variance);
}

void tracker_tick(struct tracker *tracker, const struct request_totals *totals, double seconds)
{
    double kept = 1 - weight_of(seconds);
    rate_tick(&tracker->finished, (double)totals->finished, seconds);
    tracker->weight = tracker->weight * kept + (double)totals->timed;
    tracker->sum = tracker->sum * kept + totals->duration_sum;
    tracker->squares = tracker->squares * kept + totals->duration_squares;
}

double tracker_load(const struct tracker *tracker, int present)
{
    if (tracker->weight <= 0)
        return present;
    double mean = tracker->sum / tracker->weight;
    double deviation = sqrt(fmax(tracker->squares / tracker->weight - mean * mean, 0));
    return fmax(rate_padded(&tracker->finished) * (mean + DEVIATIONS * deviation), present);
}

int tracker_spares(const struct rate *claims, duration start_time, int least, int most)
{
    double wanted = ceil(rate_padded(claims) * (double)start_time / SECOND - NEGLIGIBLE);
    return (int)fmax(least, fmin(wanted, most));
}
