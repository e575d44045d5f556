#include "api/report.h"

#include "api/handler.h"
#include "api/names.h"
#include "base/text.h"

/* Clamped, so that sums over many reports cannot overflow. */
static int read_count(const cJSON *json, const char *name)
{
    int count = json_int(json_at(json, name), 0);
    return MAX(0, MIN(count, 1000000));
}

static void decode_pool(struct report_pool *pool, const cJSON *json)
{
    const cJSON *instances = json_at(json, "instances");
    *pool = (struct report_pool){
        .namespace = text_copy(json_string(json_at(json, "namespace"), "")),
        .name = text_copy(json_string(json_at(json, "name"), "")),
        .since = json_integer(json_at(json, "since"), 0),
        .totals = {.finished = json_integer(json_at(json, "finished"), 0),
                   .timed = json_integer(json_at(json, "timed"), 0),
                   .duration_sum = json_number(json_at(json, "durationSum"), 0),
                   .duration_squares = json_number(json_at(json, "durationSquares"), 0)},
        .in_flight = read_count(json, "inFlight"),
        .held = read_count(json, "held"),
        .instances = memory_new_array(struct report_instance, (size_t)cJSON_GetArraySize(instances)),
    };
    json_for_each(instance, instances) {
        pool->instances[pool->instance_count++] = (struct report_instance){
            .uid = text_copy(json_string(json_at(instance, "uid"), "")),
            .in_flight = read_count(instance, "inFlight"),
        };
    }
}

static bool decode(struct object *object, const cJSON *json, UNUSED struct error *error)
{
    struct report_spec *spec = &((struct report *)object)->spec;
    const cJSON *pools = json_at(json, "spec", "pools");
    const cJSON *bindings = json_at(json, "spec", "bindings");
    *spec = (struct report_spec){
        .namespace = json_copy_string(json_at(json, "spec", "namespace")),
        .pod_version = text_copy(json_string(json_at(json, "spec", "podVersion"), "")),
        .heartbeat = json_time(json_at(json, "spec", "heartbeat")),
        .draining = json_copy_strings(json_at(json, "spec", "draining")),
        .pools = memory_new_array(struct report_pool, (size_t)cJSON_GetArraySize(pools)),
        .bindings = memory_new_array(struct report_binding, (size_t)cJSON_GetArraySize(bindings)),
        .lists_bindings = bindings != NULL,
        .batches = json_is_true(json_at(json, "spec", "batchesActivity")),
        .failing = json_copy_strings(json_at(json, "spec", "failing")),
    };
    json_for_each(binding, bindings) {
        spec->bindings[spec->binding_count++] = (struct report_binding){
            .uid = text_copy(json_string(json_at(binding, "uid"), "")),
            .epoch = json_integer(json_at(binding, "epoch"), 0),
        };
    }
    json_for_each(pool, pools)
        decode_pool(&spec->pools[spec->pool_count++], pool);
    return true;
}

static void destroy(struct object *object)
{
    struct report_spec *spec = &((struct report *)object)->spec;
    for (struct report_pool *pool = spec->pools; pool < spec->pools + spec->pool_count; pool++) {
        for (size_t i = 0; i < pool->instance_count; i++)
            free(pool->instances[i].uid);
        free(pool->instances);
        free(pool->namespace);
        free(pool->name);
    }
    free(spec->pools);
    for (size_t i = 0; i < spec->binding_count; i++)
        free(spec->bindings[i].uid);
    free(spec->bindings);
    strings_free(spec->failing);
    strings_free(spec->draining);
    free(spec->pod_version);
    free(spec->namespace);
}

const struct object_type report_type = {
    BERTH_API_VERSION, "GatewayReport", "gatewayreports", sizeof(struct report), decode, destroy,
};

static void encode_pool(const struct report_pool *pool, cJSON *json)
{
    json_set_string(json, "namespace", pool->namespace);
    json_set_string(json, "name", pool->name);
    json_set_integer(json, "since", pool->since);
    json_set_integer(json, "finished", pool->totals.finished);
    json_set_integer(json, "timed", pool->totals.timed);
    cJSON_AddNumberToObject(json, "durationSum", pool->totals.duration_sum);
    cJSON_AddNumberToObject(json, "durationSquares", pool->totals.duration_squares);
    json_set_integer(json, "inFlight", pool->in_flight);
    json_set_integer(json, "held", pool->held);
    cJSON *instances = cJSON_AddArrayToObject(json, "instances");
    for (size_t i = 0; i < pool->instance_count; i++) {
        cJSON *instance = json_append_object(instances);
        json_set_string(instance, "uid", pool->instances[i].uid);
        json_set_integer(instance, "inFlight", pool->instances[i].in_flight);
    }
}

static void encode_uids(char **uids, cJSON *array)
{
    for (char **uid = uids; uid && *uid; uid++)
        cJSON_AddItemToArray(array, cJSON_CreateString(*uid));
}

static void encode_bindings(const struct report_spec *spec, cJSON *array)
{
    for (size_t i = 0; i < spec->binding_count; i++) {
        cJSON *binding = json_append_object(array);
        json_set_string(binding, "uid", spec->bindings[i].uid);
        json_set_integer(binding, "epoch", spec->bindings[i].epoch);
    }
}

cJSON *report_spec_json(const struct report_spec *spec)
{
    cJSON *json = cJSON_CreateObject();
    json_set_string(json, "namespace", spec->namespace ? spec->namespace : "");
    json_set_string(json, "podVersion", spec->pod_version);
    json_set_time(json, "heartbeat", spec->heartbeat);
    encode_uids(spec->draining, cJSON_AddArrayToObject(json, "draining"));
    encode_uids(spec->failing, cJSON_AddArrayToObject(json, "failing"));
    if (spec->batches)
        cJSON_AddTrueToObject(json, "batchesActivity");
    if (spec->lists_bindings)
        encode_bindings(spec, cJSON_AddArrayToObject(json, "bindings"));
    cJSON *pools = cJSON_AddArrayToObject(json, "pools");
    for (size_t i = 0; i < spec->pool_count; i++)
        encode_pool(&spec->pools[i], json_append_object(pools));
    return json;
}

struct request_totals request_totals_since(struct request_totals totals, struct request_totals earlier)
{
    return (struct request_totals){
        .finished = MAX(totals.finished - earlier.finished, 0),
        .timed = MAX(totals.timed - earlier.timed, 0),
        .duration_sum = MAX(totals.duration_sum - earlier.duration_sum, 0),
        .duration_squares = MAX(totals.duration_squares - earlier.duration_squares, 0),
    };
}
