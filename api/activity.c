/* An entry has 20 bytes: the key in 8, and the two times in 6 each, all with the highest byte first. */
#include "api/activity.h"

#include "api/names.h"
#include "base/text.h"

#define KEY_SIZE 8
#define TIME_SIZE 6
#define ENTRY_SIZE (KEY_SIZE + 2 * TIME_SIZE)

static uint64_t read_number(const char *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

static void append_number(struct buffer *out, uint64_t number, size_t size)
{
    while (size--)
        buffer_append(out, &(unsigned char){(unsigned char)(number >> (8 * size))}, 1);
}

static int by_key(const void *a, const void *b)
{
    return memcmp(a, b, KEY_SIZE);
}

static bool decode(struct object *object, const cJSON *json, struct error *error)
{
    struct activity_record *record = (struct activity_record *)object;
    AUTO_BUFFER struct buffer bytes = {0};
    record->expires_at = json_time(json_at(json, "spec", "expiresAt"));
    if (!base64_decode(&bytes, slice_of(json_string(json_at(json, "spec", "entries"), ""))) ||
        bytes.length % ENTRY_SIZE)
        return error_set(error, "spec.entries is not a list of entries in base64");
    record->count = bytes.length / ENTRY_SIZE;
    /* A buffer has room to grow, which a cache should not keep. */
    record->entries = memcpy(memory_resize(NULL, bytes.length + 1), buffer_slice(&bytes).data, bytes.length);
    qsort(record->entries, record->count, ENTRY_SIZE, by_key);
    return true;
}

static void destroy(struct object *object)
{
    free(((struct activity_record *)object)->entries);
}

const struct object_type activity_record_type = {
    BERTH_API_VERSION, "ActivityRecord", "activityrecords", sizeof(struct activity_record), decode, destroy,
};

uint64_t activity_key(const char *resource_uid)
{
    struct sha256_hex hash = sha256_hex(slice_of(resource_uid));
    hash.text[2 * KEY_SIZE] = '\0';
    return strtoull(hash.text, NULL, 16);
}

cJSON *activity_record_json(const char *namespace, const char *name, const struct activity_entry *entries, size_t count)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_BUFFER struct buffer text = {0};
    instant expires_at = 0;
    for (const struct activity_entry *entry = entries; entry < entries + count; entry++) {
        append_number(&bytes, entry->key, KEY_SIZE);
        append_number(&bytes, (uint64_t)entry->activity.active_at, TIME_SIZE);
        append_number(&bytes, (uint64_t)entry->activity.expires_at, TIME_SIZE);
        expires_at = MAX(expires_at, entry->activity.expires_at);
    }
    base64_encode(&text, buffer_slice(&bytes));
    cJSON *json = object_new_json(&activity_record_type, namespace, name);
    json_set_time(json_member(json, "spec"), "expiresAt", expires_at);
    json_set_integer(json_member(json, "spec"), "keys", (int64_t)count);
    json_set_string(json_member(json, "spec"), "entries", text.data);
    return json;
}

void activity_record_look_up(const struct activity_record *record, uint64_t key, struct activity *activity)
{
    size_t low = 0;
    for (size_t high = record->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (read_number(record->entries + middle * ENTRY_SIZE, KEY_SIZE) < key)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < record->count && read_number(record->entries + low * ENTRY_SIZE, KEY_SIZE) == key; low++) {
        const char *times = record->entries + low * ENTRY_SIZE + KEY_SIZE;
        activity->active_at = MAX(activity->active_at, (instant)read_number(times, TIME_SIZE));
        activity->expires_at = MAX(activity->expires_at, (instant)read_number(times + TIME_SIZE, TIME_SIZE));
    }
}
