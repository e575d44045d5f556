#include "api/work.h"

#include "api/resource.h"
#include "base/text.h"

/* Arguments travel in the URL of the exec request. */
#define ARGS_LIMIT (64 * 1024)
/* Its pointer, and the least that malloc hands out. */
#define ARGUMENT_OVERHEAD 40

/* etcd takes objects of up to 1.5 MiB, and the status must still fit. */
#define STORED_PAYLOAD_LIMIT ((size_t)1280 * 1024)

/* What the first byte takes in a JSON string that Go has written. A character's escape counts for its first byte. */
static size_t stored_size(struct slice text)
{
    unsigned char byte = (unsigned char)text.data[0];
    if (byte && strchr("\"\\\b\f\n\r\t", byte))
        return strlen("\\n");
    if (byte < ' ' || strchr("<>&", byte))
        return strlen("\\u0000");
    bool separator = slice_begins(text, SLICE("\u2028")) || slice_begins(text, SLICE("\u2029"));
    return separator ? strlen("\\u2028") - 2 : 1;
}

static bool payload_fits(struct slice payload, struct error *error)
{
    size_t stored = 0;
    for (size_t i = 0; i < payload.length; i++)
        stored += stored_size(slice_after(payload, i));
    return stored <= STORED_PAYLOAD_LIMIT ||
           error_set(error, "spec.payload takes %zu bytes as JSON, which leaves no room for the status", stored);
}

static bool args_valid(const cJSON *args, struct error *error)
{
    AUTO_BUFFER struct buffer all = {0};
    json_for_each(argument, args)
        json_bytes(argument, &all);
    if (all.length > ARGS_LIMIT)
        return error_set(error, "spec.args: %zu bytes are more than the limit of %d", all.length, ARGS_LIMIT);
    if (all.length && memchr(all.data, '\0', all.length))
        return error_set(error, "spec.args: an argument cannot hold a NUL");
    return true;
}

bool work_duration_decode(const cJSON *spec, const char *field, duration *result, struct error *error)
{
    return json_duration(json_at(spec, field), result) || error_set(error, "spec.%s is not a duration", field);
}

bool work_order_decode(struct work_order *order, const cJSON *spec, struct error *error)
{
    AUTO_BUFFER struct buffer key = {0};
    json_bytes(json_at(spec, "key"), &key);
    order->key = json_copy_string(json_at(spec, "key"));
    order->handler = json_copy_string(json_at(spec, "handler"));
    order->args = json_copy_strings(json_at(spec, "args"));
    if (*json_string(json_at(spec, "payload"), ""))
        json_bytes(json_at(spec, "payload"), &order->payload);
    return (!order->key || key_valid(buffer_slice(&key), error)) && args_valid(json_at(spec, "args"), error) &&
           payload_fits(buffer_slice(&order->payload), error) &&
           work_duration_decode(spec, "timeout", &order->timeout, error);
}

size_t work_order_input_size(const struct work_order *order)
{
    size_t size = order->payload.length;
    for (char **argument = order->args; *argument; argument++)
        size += strlen(*argument) + ARGUMENT_OVERHEAD;
    return size;
}

void work_order_drop_input(struct work_order *order)
{
    strings_free(order->args);
    order->args = NULL;
    buffer_free(&order->payload);
}

void work_order_destroy(struct work_order *order)
{
    free(order->key);
    free(order->handler);
    work_order_drop_input(order);
}

struct cause *work_handler_obstacle(const struct pool *pool, const char *handler, bool has_args)
{
    const char *name = pool->object.name;
    const struct handler *found = pool->tasks.present ? pool_task_handler(pool, handler) : NULL;
    if (!pool->tasks.present)
        return cause_format("PoolRunsNoTasks", "the pool %s has no spec.tasks", name);
    if (!found)
        return cause_format("UnknownHandler", "the pool %s has no handler named %s", name, handler ? handler : "");
    if (has_args && !found->allow_args)
        return cause_format("ArgsNotAllowed", "the handler %s of the pool %s does not say allowArgs", found->name,
                            name);
    return NULL;
}

struct cause *work_key_obstacle(const struct pool *pool, bool has_key)
{
    if (pool->keys.present && !has_key)
        return cause_format("KeyRequired", "the pool %s has keys, so spec.key is required", pool->object.name);
    if (!pool->keys.present && has_key)
        return cause_format("KeyNotAllowed", "the pool %s has no keys, but spec.key is set", pool->object.name);
    return NULL;
}
