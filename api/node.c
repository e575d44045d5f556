#include "api/node.h"

#include "base/text.h"

/* Autoscalers taint a node that they remove, and may not cordon it. */
static const char leaving_taints[] = "node.kubernetes.io/unschedulable,ToBeDeletedByClusterAutoscaler,"
                                     "karpenter.sh/disrupted,karpenter.sh/disruption";

static bool decode(struct object *object, const cJSON *json, UNUSED struct error *error)
{
    struct node *node = (struct node *)object;
    node->cordoned = json_is_true(json_at(json, "spec", "unschedulable"));
    json_for_each(taint, json_at(json, "spec", "taints")) {
        if (!text_list_has(leaving_taints, json_string(json_at(taint, "key"), "")))
            continue;
        instant added_at = json_time(json_at(taint, "timeAdded"));
        node->cordoned = true;
        if (added_at && (!node->cordoned_at || added_at < node->cordoned_at))
            node->cordoned_at = added_at;
    }
    return true;
}

const struct object_type node_type = {"v1", "Node", "nodes", sizeof(struct node), decode};
