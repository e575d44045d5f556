/* Fills the quickest capacity of every pool before any slower one. */
#include "controller/task/share.h"

/* What the pool can take in this way or a quicker one. */
static int64_t room_up_to(const struct pool_offer *offer, int slowest)
{
    int64_t room = -offer->committed;
    for (int way = 0; way <= (offer->troubled ? MIN(slowest, CAPACITY_READY) : slowest); way++)
        room += offer->capacity[way];
    return room;
}

void share_divide(int64_t waiting, struct pool_offer *offers, size_t count)
{
    struct pool_offer *fallback = NULL;
    for (struct pool_offer *offer = offers; offer < offers + count; offer++) {
        offer->share = 0;
        if (!fallback || (fallback->troubled && !offer->troubled))
            fallback = offer;
    }
    for (int way = 0; way < CAPACITY_COUNT; way++) {
        for (struct pool_offer *offer = offers; waiting && offer < offers + count; offer++) {
            int64_t room = room_up_to(offer, way) - offer->share;
            int64_t taken = MAX(0, MIN(room, waiting));
            offer->share += taken;
            waiting -= taken;
        }
    }
    if (fallback)
        fallback->share += waiting;
}
