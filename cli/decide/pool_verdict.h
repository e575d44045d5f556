/* Whether a pool's template works, and how far its rollout is. */
#pragma once

#include "api/pod.h"

/* Whether it has never had a ready pod, for a cause that waiting does not cure. Then `words` has the cause. */
bool pool_never_starts(const struct pool *pool, struct error *words);

enum rollout_verdict { ROLLOUT_UNDER_WAY, ROLLOUT_COMPLETE, ROLLOUT_FAILED };

/* Always sets `words`. */
enum rollout_verdict rollout_verdict(const struct pool *pool, struct error *words);
/* Whether a pod shows that the current template, which has never been ready, fails. Then `words` has the cause. */
bool rollout_fails_in(const struct pool *pool, const struct pod *pod, struct error *words);
