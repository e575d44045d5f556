/* A key's binding to an instance, as its KeyedResource and the Pod show it. Gateways, Tasks and cycles all ask here. */
#pragma once

#include "api/pod.h"
#include "api/resource.h"

/*
 * The pod's claim by which a key is bound there although its status does not say so yet, or NULL. The leader has marked
 * it as open, it is for this very resource, and it is later than any that the status has shown. The leader writes that
 * status before it does anything else about the key. Either argument may be NULL.
 */
const struct claim *binding_early_claim(const struct resource *resource, const struct pod *pod);
/*
 * Whether new work for the key may go to this pod: the key was constructed there or needs no set-up, the app has run
 * ever since, and neither the resource nor the pod is on its way out. Readiness is left to the caller. Any argument may
 * be NULL.
 */
bool binding_is_live(const struct resource *resource, const struct pod *pod, const struct pool *pool);
/*
 * Whether work that began under this epoch must stop. A binding stops being live first, and ends only when its open
 * work has had time to finish. Takes NULL.
 */
bool binding_has_ended(const struct resource *resource, int64_t epoch);
