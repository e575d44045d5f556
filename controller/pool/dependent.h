/* Writes a Pool's dependents, for reconcilers whose keys are Pools. A refusal is an Event on the Pool. */
#pragma once

#include "controller/runtime/write.h"

struct dependent_writer;

/* `reason` is a literal, for the Events. */
struct dependent_writer *dependent_writer_new(const struct runtime *runtime, const char *reason);
/* Only when the term ends. */
void dependent_writer_free(struct dependent_writer *writer);
/* As write_and_finish. */
void dependent_write(struct dependent_writer *writer, struct write write, struct work *work);
