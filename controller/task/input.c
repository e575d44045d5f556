/* Admits each pool's fetches in order, a few at a time. */
#include "controller/task/input.h"

#include "base/text.h"

#define INPUTS_PER_POOL 8

struct task_inputs {
    const struct runtime *runtime;
    struct map pools;
};

struct pool_inputs {
    struct map_node node;
    struct task_inputs *inputs;
    char *key;
    struct list admitted, waiting;
    struct timer admit;
};

struct task_input {
    struct list_node node;
    struct pool_inputs *pool;
    const struct task *cached, *fetched;
    struct kube_call *call;
    void (*done)(void *context, const char *failure);
    void *context;
};

static void on_response(void *context, const struct kube_response *response)
{
    struct task_input *input = context;
    input->call = NULL;
    if (response->outcome != KUBE_OK) {
        input->done(input->context, response->message);
        return;
    }
    AUTO_JSON cJSON *json = json_parse(response->body);
    const struct task *task = (struct task *)object_decode(&whole_task_type, json);
    if (task && text_equal(task->object.uid, input->cached->object.uid))
        input->fetched = task;
    else
        object_release(task);
    input->done(input->context, input->fetched ? NULL : "the API server answered with something other than this Task");
}

static void admit(struct timer *timer)
{
    struct pool_inputs *pool = container_of(timer, struct pool_inputs, admit);
    while (pool->waiting.length && pool->admitted.length < INPUTS_PER_POOL) {
        struct task_input *input = list_first(&pool->waiting, struct task_input, node);
        struct kube_request request = {.verb = KUBE_GET,
                                       .type = &task_type,
                                       .namespace = input->cached->object.namespace,
                                       .name = input->cached->object.name,
                                       .pool = object_key_name(pool->key)};
        list_append(&pool->admitted, &input->node);
        input->call = kube_send(pool->inputs->runtime->client, &request, on_response, input);
    }
}

static struct pool_inputs *pool_inputs_for(struct task_inputs *inputs, const char *key)
{
    struct pool_inputs *pool = map_get(&inputs->pools, key, struct pool_inputs, node);
    if (!pool) {
        pool = memory_new(struct pool_inputs);
        *pool = (struct pool_inputs){.inputs = inputs, .key = text_copy(key)};
        timer_init(&pool->admit, inputs->runtime->process, admit);
        map_insert(&inputs->pools, &pool->node, pool->key);
    }
    return pool;
}

struct task_input *task_input_fetch(struct task_inputs *inputs, const struct task *task, const struct pool *pool,
                                    void (*done)(void *context, const char *failure), void *context)
{
    struct task_input *input = memory_new(struct task_input);
    *input = (struct task_input){.pool = pool_inputs_for(inputs, pool->object.key),
                                 .cached = object_retain(task),
                                 .done = done,
                                 .context = context};
    list_append(&input->pool->waiting, &input->node);
    timer_start_by(&input->pool->admit, 0);
    return input;
}

const struct task *task_input_get(const struct task_input *input)
{
    return input->fetched;
}

void task_input_free(struct task_input *input)
{
    if (!input)
        return;
    struct pool_inputs *pool = input->pool;
    list_remove(&input->node);
    kube_call_cancel(input->call);
    object_release(input->cached);
    object_release(input->fetched);
    free(input);
    if (pool->waiting.length) {
        timer_start_by(&pool->admit, 0);
    } else if (!pool->admitted.length) {
        map_remove(&pool->inputs->pools, &pool->node);
        timer_stop(&pool->admit);
        free(pool->key);
        free(pool);
    }
}

struct task_inputs *task_inputs_new(const struct runtime *runtime)
{
    struct task_inputs *inputs = memory_new(struct task_inputs);
    inputs->runtime = runtime;
    map_init(&inputs->pools, &runtime->process->hash_seed);
    return inputs;
}

void task_inputs_free(struct task_inputs *inputs)
{
    free(inputs);
}
