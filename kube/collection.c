#include "kube/collection.h"

#include "base/text.h"

struct object *kube_item_decode(struct kube_item item, const struct object_type *type)
{
    struct object *object = object_decode(type, item.json);
    if (object && item.pruned)
        text_replace(&object->error, "the object is nested more than 200 levels deep");
    return object;
}
