#include "api/policy.h"

#include "api/names.h"
#include "api/pool.h"
#include "base/text.h"

static bool decode(struct object *object, const cJSON *json, UNUSED struct error *error)
{
    struct policy *policy = (struct policy *)object;
    const char *pool = json_string(json_at(json, "metadata", "labels", LABEL_POOL), "");
    policy->pool_key = text_copy(object_key(object->namespace, pool).text);
    policy->owner_uid = text_copy(object_owner_uid(json, &pool_type));
    policy->spec = json_print(json_at(json, "spec"));
    return true;
}

static void destroy(struct object *object)
{
    struct policy *policy = (struct policy *)object;
    free(policy->pool_key);
    free(policy->owner_uid);
    free(policy->spec);
}

const struct object_type budget_type = {
    "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", sizeof(struct policy), decode, destroy,
};

const struct object_type policy_type = {
    "networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", sizeof(struct policy), decode, destroy,
};
