#include "controller/handler/handler_client.h"
#include "controller/resource/internal.h"

struct key_state *key_state_find(const struct resources *resources, const char *key)
{
    return map_get(&resources->states, key, struct key_state, node);
}

struct key_state *key_state_get(struct resources *resources, const char *key)
{
    struct key_state *state = key_state_find(resources, key);
    if (state)
        return state;
    size_t size = strlen(key) + 1;
    state = memory_zeroed(sizeof *state + size);
    state->resources = resources;
    map_insert(&resources->states, &state->node, memcpy(state->text, key, size));
    return state;
}

void key_state_collect(struct key_state *state)
{
    if (state && !state->queue_node.list && !state->holds.length && !state->held_until && !state->closing &&
        !state->work && !state->constructed && !state->pool_gone && !state->pool_deleted && !state->failed_on)
        key_state_free(state);
}

void key_state_free(struct key_state *state)
{
    call_abandon(state->call);
    kube_call_cancel(state->fetch);
    list_remove(&state->queue_node);
    map_remove(&state->resources->states, &state->node);
    free(state->pool_key);
    free(state->key);
    free(state->construct_failure);
    free(state->failed_on);
    free(state);
}
