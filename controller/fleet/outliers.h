/*
 * Finds instances that fail where others succeed, and rests or replaces them. reliability.h has the statistics.
 *
 * For the fleet's own modules. It keeps a record only for an instance on which a `construct` or a Task has ended.
 */
#pragma once

#include "controller/fleet/instance.h"

struct outliers;

struct outliers *outliers_new(const struct runtime *runtime, struct notifier *notifier);
void outliers_free(struct outliers *outliers);
/* `failed_on` is the instance of the work's last try, or NULL. */
void outliers_note_success(struct outliers *outliers, struct instance *instance, struct instance *failed_on);
void outliers_note_failure(struct outliers *outliers, struct instance *instance, bool first_try);
/* A gateway cannot connect to it, although it can connect to others. */
void outliers_note_unreachable(struct outliers *outliers, struct instance *instance);
