#include "gateway/dialer.h"

#define MAX_UNSETTLED 8
/* No event tells of an acknowledgement. */
#define CHECK_INTERVAL 2

static void give_turns(struct dialer *dialer)
{
    while (dialer->line.length && dialer->unsettled.length < MAX_UNSETTLED) {
        struct dial *next = list_first(&dialer->line, struct dial, node);
        list_append(&dialer->unsettled, &next->node);
        next->resume(next);
    }
    if (dialer->line.length)
        timer_start_by(&dialer->check, CHECK_INTERVAL);
    else
        timer_stop(&dialer->check);
}

static void drop_settled(struct dialer *dialer)
{
    list_for_each(dial, &dialer->unsettled, struct dial, node) {
        if (dial->wire && dial->wire->sent && wire_delivered(dial->wire))
            list_remove(&dial->node);
    }
}

static void on_check(struct timer *timer)
{
    struct dialer *dialer = container_of(timer, struct dialer, check);
    drop_settled(dialer);
    give_turns(dialer);
}

void dialer_init(struct dialer *dialer, struct loop *loop)
{
    timer_init(&dialer->check, loop_process(loop), on_check);
}

void dialer_dismiss(struct dialer *dialer)
{
    timer_stop(&dialer->check);
    list_for_each(dial, &dialer->line, struct dial, node) {
        list_remove(&dial->node);
        dial->resume(dial);
    }
}

bool dial_begin(struct dial *dial, struct dialer *dialer)
{
    if (dial->node.list)
        return dial->node.list == &dialer->unsettled;
    dial->dialer = dialer;
    if (dialer->unsettled.length == MAX_UNSETTLED && !dialer->line.length)
        drop_settled(dialer);
    bool free_to = dialer->unsettled.length < MAX_UNSETTLED;
    list_append(free_to ? &dialer->unsettled : &dialer->line, &dial->node);
    if (!free_to)
        timer_start_by(&dialer->check, 0);
    return free_to;
}

void dial_end(struct dial *dial)
{
    dial->wire = NULL;
    if (!dial->node.list)
        return;
    list_remove(&dial->node);
    give_turns(dial->dialer);
}
