/* A queue of notices, and the listeners that hear them. */
#include "controller/fleet/notifier.h"

struct notifier {
    struct list listeners, posted;
    struct timer flush;
    bool held;
};

static void on_flush_due(struct timer *timer)
{
    notifier_flush(container_of(timer, struct notifier, flush));
}

struct notifier *notifier_new(struct process *process)
{
    struct notifier *notifier = memory_new(struct notifier);
    timer_init(&notifier->flush, process, on_flush_due);
    return notifier;
}

void notifier_free(struct notifier *notifier)
{
    timer_stop(&notifier->flush);
    free(notifier);
}

void notifier_listen(struct notifier *notifier, struct fleet_listener *listener)
{
    list_append(&notifier->listeners, &listener->node);
}

void fleet_unlisten(struct fleet_listener *listener)
{
    list_remove(&listener->node);
}

const struct list *notifier_listeners(const struct notifier *notifier)
{
    return &notifier->listeners;
}

void notifier_post(struct notifier *notifier, struct notice *notice)
{
    if (!notice->node.list)
        list_append(&notifier->posted, &notice->node);
    if (!timer_active(&notifier->flush))
        timer_start(&notifier->flush, 0);
}

void notice_withdraw(struct notice *notice)
{
    list_remove(&notice->node);
}

void notifier_hold(struct notifier *notifier, bool held)
{
    notifier->held = held;
}

void notifier_flush(struct notifier *notifier)
{
    if (notifier->held)
        return;
    for (struct notice *notice; (notice = list_first(&notifier->posted, struct notice, node));) {
        notice_withdraw(notice);
        notice->announce(notice);
    }
    timer_stop(&notifier->flush);
}
