/* Looks things up in a pod template, and checks what Berth relies on. */
#include "api/template.h"

#include "base/text.h"

#include <limits.h>
#include <math.h>

const cJSON *item_named(const cJSON *array, const char *name)
{
    json_for_each(item, array) {
        if (json_is(json_at(item, "name"), name))
            return item;
    }
    return NULL;
}

int container_port(const cJSON *container, const cJSON *port)
{
    const cJSON *declared = item_named(json_at(container, "ports"), json_string(port, NULL));
    return json_int(declared ? json_at(declared, "containerPort") : port, 0);
}

int quantity_in(const cJSON *quantity, double unit)
{
    static const char multiples[] = "kmgtpe";
    char *suffix;
    double number = strtod(json_string(quantity, "0"), &suffix) + json_number(quantity, 0);
    const char *multiple = *suffix ? strchr(multiples, ascii_lower(*suffix)) : NULL;
    if (*suffix == 'm')
        number /= 1000;
    else if (multiple)
        number *= pow(suffix[1] == 'i' ? 1024 : 1000, (double)(multiple - multiples + 1));
    return number > 0 ? (int)fmin(ceil(number / unit), INT_MAX) : 0;
}

bool template_valid(const cJSON *template, struct error *error)
{
    if (!cJSON_IsObject(template) || !json_first(json_at(template, "spec", "containers")))
        return error_set(error, "spec.template.spec.containers is missing or empty");
    return !json_is_true(json_at(template, "spec", "hostNetwork")) ||
           error_set(error, "spec.template.spec.hostNetwork is not supported");
}

static bool any_mounts(const cJSON *containers, const char *name)
{
    json_for_each(container, containers) {
        if (item_named(json_at(container, "volumeMounts"), name) ||
            item_named(json_at(container, "volumeDevices"), name))
            return true;
    }
    return false;
}

bool template_takes_volume(const cJSON *template, const char *name, struct error *error)
{
    const cJSON *spec = json_at(template, "spec");
    if (json_at(spec, "volumes") && !cJSON_IsArray(json_at(spec, "volumes")))
        return error_set(error, "spec.template.spec.volumes is not a list");
    if (item_named(json_at(spec, "volumes"), name))
        return error_set(error, "spec.template.spec.volumes has \"%s\", which Berth adds for spec.keys.volume", name);
    return any_mounts(json_at(spec, "containers"), name) || any_mounts(json_at(spec, "initContainers"), name) ||
           error_set(error, "spec.keys.volume.name: no container of the template mounts \"%s\"", name);
}
