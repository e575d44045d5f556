/*
 * What a Pod tells evictions and node autoscalers: a label for the Pool's PodDisruptionBudget, and the annotations of
 * cluster-autoscaler and Karpenter. Berth lists the annotations that it has set, and never touches any other.
 */
#pragma once

#include "base/json.h"

#define MARK_ANNOTATION_COUNT 2

enum mark { MARK_NONE, MARK_EVICTABLE, MARK_PROTECTED };

/* As a Pod shows them. */
struct marks {
    bool protected;
    unsigned char annotations[MARK_ANNOTATION_COUNT];
};

struct marks marks_decode(const cJSON *metadata);
bool marks_show(struct marks shown, enum mark wanted);
/* Adds the difference to the metadata of a merge patch, or of a new Pod. */
void marks_encode(struct marks shown, enum mark wanted, cJSON *metadata);
