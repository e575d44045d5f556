#include "test/sim/cluster/addresses.h"

#include "test/sim/core/trouble.h"

struct addresses {
    struct world *world;
    const char *freed;
    int count;
};

struct addresses *addresses_new(struct world *world)
{
    struct addresses *addresses = world_new(world, struct addresses);
    addresses->world = world;
    return addresses;
}

const char *addresses_take(struct addresses *addresses)
{
    const char *ip = addresses->freed;
    addresses->freed = NULL;
    if (ip && trouble_strikes(addresses->world, TROUBLE_REUSED_ADDRESS, NULL, NULL, 100))
        return ip;
    addresses->count++;
    return world_format(addresses->world, "10.1.%d.%d", addresses->count / 250, addresses->count % 250 + 1);
}

void addresses_give_back(struct addresses *addresses, const char *ip)
{
    addresses->freed = ip;
}
