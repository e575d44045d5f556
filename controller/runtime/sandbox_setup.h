/*
 * What a leader needs before it can make a sandbox's pod: the agent's image, and the install's Secret, which it creates
 * if there is none. It touches Secrets only once a Pool has `spec.sandbox`.
 */
#pragma once

#include "api/cause.h"
#include "api/sandbox_secret.h"
#include "controller/runtime/runtime.h"

/* `changed` runs from the loop when the answers below may have changed. */
struct sandbox_setup *sandbox_setup_start(const struct runtime *runtime, void (*changed)(void *context), void *context);
/* Only when the term ends. */
void sandbox_setup_free(struct sandbox_setup *setup);

/* NULL until it has been read. Borrowed until the loop next runs, as the next one is. */
const struct sandbox_secret *runtime_sandbox_secret(const struct runtime *runtime);
/* Why no pod of this pool can be given its agent now. NULL if one can, if it needs none, and for NULL. */
const struct cause *sandbox_setup_obstacle(const struct runtime *runtime, const struct pool *pool);
