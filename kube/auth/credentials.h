/* Keeps a user's credentials current: reads their files again, and runs their plugin when its answer has expired. */
#pragma once

#include "base/list.h"
#include "base/loop.h"
#include "kube/config/config.h"

struct credentials;

struct credentials_waiter {
    struct list_node node; /* remove it from its list to stop waiting */
    void (*ready)(struct credentials_waiter *waiter, const char *failure);
};

/* It changes the user, which must outlive it. The loop is only for running a plugin. */
struct credentials *credentials_new(struct process *process, struct loop *loop, struct kube_user *user);
void credentials_free(struct credentials *credentials);
/* Rises with any change to the user, and is never 0. */
unsigned credentials_generation(const struct credentials *credentials);
/* Rises when the client certificate changes, so that connections must be made anew. */
unsigned credentials_certificate_generation(const struct credentials *credentials);
/* True if the user can be sent as it is now. Otherwise the waiter is called later, from the loop. */
bool credentials_obtain(struct credentials *credentials, struct credentials_waiter *waiter);
/* The server answered 401 to this generation. Tells whether another try might send something else. */
bool credentials_rejected(struct credentials *credentials, unsigned generation);
