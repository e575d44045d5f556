/* A pool's requests at this gateway in numbers, for the GatewayReport and the metrics. Passive ones are not load. */
#pragma once

#include "api/report.h"
#include "gateway/routing/context.h"
#include "gateway/routing/pool_metrics.h"

struct pool_load;

struct pool_load *pool_load_new(const struct pool_context *context);
void pool_load_free(struct pool_load *load);
struct pool_metrics *pool_load_metrics(const struct pool_load *load);

void pool_load_add_held(struct pool_load *load, int change);
void pool_load_add_in_flight(struct pool_load *load, int change);
/* A request has ended after so long on an instance. */
void pool_load_note_finished(struct pool_load *load, double seconds, bool long_lived);
int pool_load_held(const struct pool_load *load);

/*
 * Fills in the pool's entry but for its instances, or returns false if the report leaves the pool out. Call it once for
 * each write of the report. `delivered` tells whether the last one went through.
 */
bool pool_load_report(struct pool_load *load, bool delivered, struct report_pool *entry);
