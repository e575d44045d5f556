/* Keeps one job's counters, and writes its status at a steady pace. Cycles go on while a write is in flight. */
#pragma once

#include "controller/cycle/decide.h"
#include "controller/cycle/run.h"
#include "controller/runtime/reconciler.h"

struct cycle_reporter;

/* `key` is borrowed, and is put into `jobs` after each write. `offset` gives the job its own moment in the period. */
struct cycle_reporter *cycle_reporter_new(const struct runtime *runtime, struct reconciler *jobs, const char *key,
                                          const struct cycle_status *reported, size_t offset);
/* Not while it writes, unless the term has ended. */
void cycle_reporter_free(struct cycle_reporter *reporter);
const struct tally *cycle_reporter_tally(const struct cycle_reporter *reporter);
bool cycle_reporter_is_writing(const struct cycle_reporter *reporter);

void cycle_reporter_note_start(struct cycle_reporter *reporter, int64_t serial);
/* Takes the record over. */
void cycle_reporter_note_end(struct cycle_reporter *reporter, struct cycle_record record);
/* Sets the view's `report_at`, `write_allowed_at`, `unreported` and `writing`. `run` may be NULL, here and below. */
void cycle_reporter_observe(const struct cycle_reporter *reporter, const struct cycle_run *run, struct cycle_view *view,
                            instant now);
void cycle_reporter_write(struct cycle_reporter *reporter, const struct cycle_job *job, const struct cycle_run *run,
                          const struct cycle_plan *plan);
