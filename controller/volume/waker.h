/* Opens the volume of a key that is active again, and makes a pod for it once the key has been granted room. */
#pragma once

#include "controller/pool/pools.h"
#include "controller/volume/parts.h"

struct waker;

struct waker *waker_start(const struct volume_parts *parts, const struct pools *pools);
void waker_free(struct waker *waker);
/* Takes NULL, and the id of a key that is not active. */
void waker_enqueue(struct waker *waker, const char *key_id);
