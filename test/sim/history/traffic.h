/* G7: counts what Berth asks of the API server, and tells heartbeats and watches from the rest. */
#pragma once

#include "test/sim/history/records.h"

struct traffic;

struct traffic *traffic_new(struct records *records);
/* G8: a call that Berth begins, whether or not it gets out. */
void traffic_note_try(struct traffic *traffic, const char *target);
void traffic_note(struct traffic *traffic, struct host *host, const char *method, const char *plural,
                  const char *target);
/* How long there have been only watches and heartbeats. */
duration traffic_quiet_for(const struct traffic *traffic);
/* The last call that was neither. */
const char *traffic_last_noise(const struct traffic *traffic);
/* Checks that those have kept their pace in that time. */
void traffic_check_heartbeats(const struct traffic *traffic, size_t gateways);
