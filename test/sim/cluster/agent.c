#include "test/sim/cluster/agent.h"

#include "base/text.h"

#include <inttypes.h>

/* From the command "agent start --credential-sha256 HEX". */
static const char *credential_hash(const struct pod_record *pod)
{
    const cJSON *container = json_first(stored_at(pod->object, "spec", "containers"));
    return json_string(cJSON_GetArrayItem(json_at(container, "lifecycle", "postStart", "exec", "command"), 3), NULL);
}

bool agent_runs_in(const struct pod_record *pod)
{
    return credential_hash(pod) != NULL;
}

bool agent_admits(struct world *world, const struct pod_record *pod, const struct peer_message *call)
{
    bool fits = text_equal(sha256_hex(slice_of(peer_field(call, "Berth-Credential"))).text, credential_hash(pod));
    if (fits != text_equal(peer_field(call, "Berth-Instance-UID"), pod->node.key))
        violate(world, "G2", "the agent of %s %s", pod->name,
                fits ? "shares its credential with another" : "is called with another's credential");
    if (peer_field(call, "X-Access-Token") || peer_field(call, "X-API-Key"))
        violate(world, "G2", "the agent of %s is shown a user's token or API key", pod->name);
    return fits;
}

const char *agent_serve(struct world *world, struct work *work, const struct peer_message *call)
{
    struct pod_record *pod = work->pod;
    const char *id = call->target + strlen("/files?path=/");
    const char **files = pod->volume ? &pod->volume->files : &pod->files;
    work->key = world_format(world, "%s/%.*s", pod->pool->node.key, (int)strcspn(id, "/"), id);
    work->long_lived = false;
    if (text_equal(call->method, "POST"))
        *files = world_format(world, "%s,%d", *files ? *files : "", work->script.id);
    return world_format(world, "%" PRId64 "%s", work->epoch, *files ? *files : "");
}
