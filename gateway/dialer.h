/*
 * Paces new connections to one instance, so that a burst does not overflow a short accept queue and then sit out the
 * kernel's retransmissions. Only a few may be unsettled at a time. A connection settles when the instance's kernel
 * acknowledges its first bytes, so slow requests still run side by side.
 */
#pragma once

#include "base/list.h"
#include "gateway/wire.h"

struct dialer {
    struct list unsettled, line;
    struct timer check;
};

struct dial {
    struct list_node node;
    struct dialer *dialer;
    const struct wire *wire;           /* its owner sets it while there is a connection */
    void (*resume)(struct dial *dial); /* its turn has come; may only schedule work */
};

void dialer_init(struct dialer *dialer, struct loop *loop);
/* Resumes all that wait, without giving them a turn. */
void dialer_dismiss(struct dialer *dialer);
/* Whether it may connect now. If not, it is in line. */
bool dial_begin(struct dial *dial, struct dialer *dialer);
/* Gives up its turn or its place in line, if it has either. */
void dial_end(struct dial *dial);
