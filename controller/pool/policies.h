/* Keeps one kind of policy, for each Pool that asks for it, as it should be. */
#pragma once

#include "api/pool.h"
#include "controller/runtime/reconciler.h"

struct policies;

struct policies *network_policies_start(const struct runtime *runtime);
/* PodDisruptionBudgets. A Pool's key is put into `pools` when its budget comes or goes. */
struct policies *budgets_start(const struct runtime *runtime, struct reconciler *pools);
void policies_free(struct policies *policies);
/* Whether the Pool has its policy. Before the first list it is taken on trust. */
bool policies_cover(const struct policies *policies, const struct pool *pool);
