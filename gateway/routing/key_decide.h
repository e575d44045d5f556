/*
 * What to do about one key: with its requests, and with its KeyedResource. Pure.
 *
 * The controller closes a key by a conditional write once its recorded activity is idleTimeout old. A request goes
 * through only while that moment is more than a margin away. Otherwise the gateway first renews the record, also
 * conditionally, so exactly one of the two wins. A batch is not conditional, and counts only if it was answered before
 * that margin began.
 */
#pragma once

#include "api/activity.h"
#include "api/pod.h"
#include "api/resource.h"
#include "gateway/routing/refusal.h"

/* All times are since 1970. */
struct key_view {
    const char *key;
    const struct pool *pool;
    const struct resource *resource; /* or NULL */
    const struct pod *pod;           /* the one that the key is bound to, or NULL */
    instant now;
    instant active_at;       /* the latest activity that this gateway saw, which is now while a request is open */
    bool waiting;            /* a request wants to go through */
    bool flushing;           /* the gateway is about to exit, and has no request of this key */
    bool provisional;        /* the resource is there only for requests at this gateway, so it may give it up */
    instant wanted_until;    /* a client that was told to try again may do so until then */
    struct activity batched; /* the last that this gateway has recorded in a batch, in time */
    bool batching;           /* it can do so now */
    uint8_t spread;          /* a random number of this key and gateway */
};

enum key_verdict { KEY_FORWARD, KEY_HOLD, KEY_REFUSE };
enum key_action { KEY_REST, KEY_CREATE, KEY_CONFIRM_ABSENCE, KEY_RENEW, KEY_ABANDON, KEY_RESUME, KEY_BATCH };

struct key_step {
    enum key_verdict verdict;
    enum key_action action;
    instant renew_to;        /* the activity to record, or the end of a resumed sandbox's timeout */
    instant decide_again_at; /* NEVER if there is no activity left to record */
    instant urgent_at;       /* until then the write is housekeeping */
    /* Of a batch: how long it may wait for more keys, and by when it must have been answered. */
    duration patience;
    instant counts_until;
};

/* `refusal` is set with KEY_REFUSE. */
struct key_step key_decide(const struct key_view *view, struct refusal *refusal);
/* Whether the resource is Released or abandoned, and nobody has asked for it since. Takes NULL. */
bool key_is_unwanted(const struct resource *resource);
/* Whether the key is constructed in an app that runs and is not leaving, however near its idle close is. */
bool key_is_awake(const struct key_view *view);
