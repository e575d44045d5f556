/*
 * Records of execs that may go, now that their outcomes are stored elsewhere. The next exec in the same container
 * removes them at no extra cost. If none comes soon, one is made for the purpose.
 */
#pragma once

#include "api/pod.h"
#include "controller/term.h"

struct litter;

struct litter *litter_new(struct term *term);
void litter_free(struct litter *litter);
void litter_add(struct litter *litter, const struct pod *pod, const char *container, const char *id);
/* The container's IDs, separated by spaces, for the caller to pass on and free; or NULL. */
char *litter_take(struct litter *litter, const struct pod *pod, const char *container);
