/* Keeps a user's credentials current: reads their files again, and runs their plugin when its answer has expired. */
#pragma once

#include "base/list.h"
#include "kube/plugin.h"

struct credentials {
    struct kube_user *user;
    struct loop *loop;
    unsigned generation;             /* rises with any change */
    unsigned certificate_generation; /* rises when connections must be made anew */
    instant obtained_at, good_until; /* wall, because a plugin's expiry is */
    struct plugin_run *run;
    struct list waiters;
    unsigned failures;
    instant next_run; /* monotonic */
    struct timer timer;
    struct error failure;
};

struct credentials_waiter {
    struct list_node node; /* remove it from its list to stop waiting */
    void (*ready)(struct credentials_waiter *waiter, const char *failure);
};

void credentials_init(struct credentials *credentials, struct loop *loop, struct kube_user *user);
void credentials_close(struct credentials *credentials);
/* True if the user can be sent as it is now. Otherwise the waiter is called later, from the loop. */
bool credentials_obtain(struct credentials *credentials, struct credentials_waiter *waiter);
/* The server answered 401 to this generation. Tells whether another try might send something else. */
bool credentials_rejected(struct credentials *credentials, unsigned generation);
