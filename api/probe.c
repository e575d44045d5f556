#include "api/probe.h"

#include "base/text.h"

static const cJSON *action_of(const cJSON *probe)
{
    const cJSON *http = json_at(probe, "httpGet");
    return http ? http : json_at(probe, "tcpSocket");
}

static bool is_plain(const cJSON *probe)
{
    const cJSON *action = action_of(probe);
    return action && !json_at(action, "host") && !json_at(action, "httpHeaders") &&
           text_equal(json_string(json_at(action, "scheme"), "HTTP"), "HTTP") &&
           json_int(json_at(probe, "initialDelaySeconds"), 0) == 0 &&
           json_int(json_at(probe, "successThreshold"), 1) <= 1;
}

const cJSON *probe_deciding_container(const cJSON *pod_spec)
{
    if (json_first(json_at(pod_spec, "readinessGates")))
        return NULL;
    const cJSON *lists[] = {json_at(pod_spec, "containers"), json_at(pod_spec, "initContainers")};
    const cJSON *deciding = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        json_for_each(container, lists[i]) {
            const cJSON *probe = json_at(container, "readinessProbe");
            if (json_at(container, "startupProbe") || (probe && (deciding || !is_plain(probe))))
                return NULL;
            if (probe)
                deciding = container;
        }
    }
    return deciding;
}

void probe_decode(struct pool_probe *probe, const cJSON *pod_spec)
{
    const cJSON *container = probe_deciding_container(pod_spec);
    const cJSON *declared = json_at(container, "readinessProbe");
    int port = container_port(container, json_at(action_of(declared), "port"));
    const cJSON *http = json_at(declared, "httpGet");
    const char *path = json_string(json_at(http, "path"), "/");
    duration period = json_int(json_at(declared, "periodSeconds"), 10) * SECOND;
    if (port > 0 && port <= 65535 && request_path_valid(path))
        *probe = (struct pool_probe){port, http ? text_copy(path) : NULL, period};
}
