#include "api/ledger.h"

#include "api/names.h"
#include "base/log.h"
#include "base/text.h"

static const char *const state_names[] = {"starting", "idle", "busy", "draining"};

const char *instance_state_name(enum instance_state state)
{
    return state_names[state];
}

int64_t epoch_decode(const cJSON *json)
{
    int64_t epoch = json_integer(json, 0);
    return epoch > 0 && epoch < (int64_t)1 << 62 ? epoch : 0;
}

/* Nearly all of a pod's claims have the same record, which is then kept once. */
static bool repeats_record(const cJSON *item, const cJSON *claims)
{
    return item != claims->child && text_equal(json_string(json_at(item, "containers"), NULL),
                                               json_string(json_at(item->prev, "containers"), NULL));
}

static bool decode_claims(struct ledger *ledger, const char *text, struct error *error)
{
    AUTO_JSON cJSON *claims = json_parse(slice_of(text));
    if (!cJSON_IsArray(claims))
        return error_set(error, "the annotation " ANNOTATION_CLAIMS " is not a JSON array");
    /* One allocation: the claims, then their strings. */
    size_t count = 0;
    size_t text_size = 0;
    json_for_each(item, claims) {
        count++;
        text_size += strlen(json_string(json_at(item, "key"), "")) + strlen(json_string(json_at(item, "uid"), "")) + 2;
        if (!repeats_record(item, claims))
            text_size += strlen(json_string(json_at(item, "containers"), "")) + 1;
    }
    ledger->claims = memory_zeroed(count * sizeof(struct claim) + text_size);
    char *cursor = (char *)(ledger->claims + count);
    const char *record = NULL;
    json_for_each(item, claims) {
        const char *key = json_string(json_at(item, "key"), NULL);
        if (!key)
            return error_set(error, "the annotation " ANNOTATION_CLAIMS " has a claim without a key");
        if (!repeats_record(item, claims))
            record = text_place(&cursor, json_string(json_at(item, "containers"), ""));
        ledger->claims[ledger->claim_count++] = (struct claim){
            .key = text_place(&cursor, key),
            .resource_uid = text_place(&cursor, json_string(json_at(item, "uid"), "")),
            .containers = record && *record ? record : NULL,
            .epoch = epoch_decode(json_at(item, "epoch")),
            .restarts = json_int(json_at(item, "restarts"), 0),
            .unsettled = json_is_true(json_at(item, "unsettled")),
            .open = json_is_true(json_at(item, "open")),
        };
    }
    return true;
}

bool ledger_decode(struct ledger *ledger, const cJSON *metadata, struct error *error)
{
    const cJSON *annotations = json_at(metadata, "annotations");
    const char *state = json_string(json_at(metadata, "labels", LABEL_STATE), NULL);
    for (size_t i = 0; i < ARRAY_LENGTH(state_names); i++) {
        if (text_equal(state, state_names[i]))
            ledger->state = (enum instance_state)i;
    }
    int64_t slots = 0;
    text_to_integer(json_string(json_at(annotations, ANNOTATION_TASK_SLOTS), ""), &slots);
    ledger->task_slots = (int)MAX(0, MIN(slots, 1000));
    ledger->draining_since = json_time(json_at(annotations, ANNOTATION_DRAINING_SINCE));
    ledger->cordoned_since = json_time(json_at(annotations, ANNOTATION_CORDONED_SINCE));
    ledger->probed = json_time(json_at(annotations, ANNOTATION_PROBED));
    const char *claims = json_string(json_at(annotations, ANNOTATION_CLAIMS), NULL);
    ledger->used = json_at(annotations, ANNOTATION_USED) || claims || slots || ledger->state == INSTANCE_BUSY;
    return !claims || decode_claims(ledger, claims, error);
}

static char *encode_claims(const struct ledger *ledger)
{
    if (!ledger->claim_count)
        return NULL;
    AUTO_JSON cJSON *claims = cJSON_CreateArray();
    for (const struct claim *claim = ledger->claims; claim < ledger->claims + ledger->claim_count; claim++) {
        cJSON *item = json_append_object(claims);
        json_set_string(item, "key", claim->key);
        json_set_string(item, "uid", claim->resource_uid);
        json_set_integer(item, "epoch", claim->epoch);
        if (claim->restarts)
            json_set_integer(item, "restarts", claim->restarts);
        if (claim->containers)
            json_set_string(item, "containers", claim->containers);
        if (claim->unsettled)
            json_set(item, "unsettled", cJSON_CreateTrue());
        if (claim->open)
            json_set(item, "open", cJSON_CreateTrue());
    }
    return json_print(claims);
}

void ledger_encode(const struct ledger *ledger, cJSON *metadata)
{
    cJSON *annotations = json_member(metadata, "annotations");
    AUTO_FREE char *claims = encode_claims(ledger);
    json_set_string(json_member(metadata, "labels"), LABEL_STATE, state_names[ledger->state]);
    json_set_string(annotations, ANNOTATION_CLAIMS, claims);
    json_set_string(annotations, ANNOTATION_TASK_SLOTS,
                    ledger->task_slots ? log_number(ledger->task_slots).text : NULL);
    json_set_string(annotations, ANNOTATION_USED, ledger->used ? "true" : NULL);
    json_set_time(annotations, ANNOTATION_DRAINING_SINCE, ledger->draining_since);
    json_set_time(annotations, ANNOTATION_CORDONED_SINCE, ledger->cordoned_since);
    json_set_time(annotations, ANNOTATION_PROBED, ledger->probed);
}

void ledger_destroy(struct ledger *ledger)
{
    free(ledger->claims);
}

size_t ledger_claim_size(const char *key, const char *containers)
{
    size_t size = sizeof "{\"key\":\"\",\"uid\":\"\",\"epoch\":,\"restarts\":,\"containers\":\"\",\"unsettled\":true}" +
                  36 + 13 + 3 + slice_of(containers).length;
    for (; *key; key++)
        size += *key == '"' || *key == '\\' ? 2 : 1;
    return size;
}
