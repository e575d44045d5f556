/* Freezes and prints an object, and notes where the parts of its text are. */
#include "test/sim/api/object.h"

#include "base/log.h"
#include "base/text.h"
#include "test/sim/api/draft.h"

#include <assert.h>

/* Offsets into the text. */
struct layout {
    size_t after_type, metadata_start, metadata_end;
};

static struct layout print_whole(struct buffer *out, const struct api_kind *kind, const cJSON *json)
{
    buffer_printf(out, "{\"kind\":\"%s\",\"apiVersion\":\"%s\"", kind->name, kind->api_version);
    struct layout layout = {.after_type = out->length + strlen(",")};
    json_for_each(member, json) {
        if (text_equal(member->string, "kind") || text_equal(member->string, "apiVersion"))
            continue;
        buffer_append_text(out, ",");
        draft_print_string(out, member->string);
        buffer_append_text(out, ":");
        size_t start = out->length;
        draft_print(out, member);
        if (text_equal(member->string, "metadata"))
            layout = (struct layout){layout.after_type, start, out->length};
    }
    buffer_append_text(out, "}");
    return layout;
}

/* Sorted metadata always ends with resourceVersion and uid. */
static struct slice find_version(struct slice metadata, const struct api_object *object)
{
    size_t length = strlen(log_number(object->version).text);
    size_t tail = strlen("\",\"uid\":\"") + strlen(object->uid) + strlen("\"}");
    struct slice version = {metadata.data + metadata.length - tail - length, length};
    assert(slice_equal(version, slice_of(log_number(object->version).text)));
    return version;
}

const struct api_object *api_object_new(const struct api_kind *kind, const cJSON *draft, bool defaulted_on_read)
{
    const cJSON *json = draft_freeze(draft);
    const cJSON *metadata = json_at(json, "metadata");
    const char *namespace = json_string(json_at(metadata, "namespace"), "");
    const char *name = json_string(json_at(metadata, "name"), "");
    AUTO_BUFFER struct buffer text = {0};
    buffer_reserve(&text, 4000);
    struct layout layout = print_whole(&text, kind, json);
    size_t length = text.length;
    buffer_append(&text, "", 1);
    buffer_append_text(&text, namespace);
    buffer_append_text(&text, *namespace ? "/" : "");
    buffer_append_text(&text, name);

    struct api_object *object = memory_resize(NULL, sizeof *object + text.length + 1);
    const char *kept = memcpy(object + 1, text.data, text.length + 1);
    *object = (struct api_object){
        .kind = kind,
        .key = kept + length + 1,
        .namespace = namespace,
        .name = name,
        .uid = json_string(json_at(metadata, "uid"), ""),
        .json = json,
        .metadata = metadata,
        .labels = json_at(metadata, "labels"),
        .text = {kept, length},
        .defaulted_on_read = defaulted_on_read,
        .after_type = {kept + layout.after_type, length - layout.after_type},
        .metadata_text = {kept + layout.metadata_start, layout.metadata_end - layout.metadata_start},
        .references = 1,
    };
    text_to_integer(json_string(json_at(metadata, "resourceVersion"), ""), &object->version);
    object->version_text = find_version(object->metadata_text, object);
    return object;
}

const struct api_object *api_object_retain(const struct api_object *object)
{
    if (object)
        ((struct api_object *)object)->references++;
    return object;
}

void api_object_release(const struct api_object *object)
{
    if (!object || --((struct api_object *)object)->references)
        return;
    free((void *)object->json);
    free((void *)object);
}

/* The part must hold the object's version. */
static void print_part(struct buffer *out, const struct api_object *object, struct slice part, int64_t version)
{
    if (version == object->version) {
        buffer_append(out, part.data, part.length);
        return;
    }
    const char *rest = object->version_text.data + object->version_text.length;
    buffer_append(out, part.data, (size_t)(object->version_text.data - part.data));
    buffer_append_text(out, log_number(version).text);
    buffer_append(out, rest, (size_t)(part.data + part.length - rest));
}

void api_object_print(struct buffer *out, const struct api_object *object, enum api_form form, int64_t version)
{
    if (form == API_FORM_METADATA) {
        buffer_append_text(out, "{\"kind\":\"PartialObjectMetadata\",\"apiVersion\":\"meta.k8s.io/v1\",\"metadata\":");
        print_part(out, object, object->metadata_text, version);
        buffer_append_text(out, "}");
    } else if (form == API_FORM_ITEM && !object->kind->schema) {
        buffer_append_text(out, "{");
        print_part(out, object, object->after_type, version);
    } else {
        print_part(out, object, object->text, version);
    }
}
