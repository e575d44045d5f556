/* An init container copies the agent into a volume, and a postStart hook starts it in the sandbox's container. */
#include "controller/pool/agent_manifest.h"

#include "api/agent.h"
#include "api/names.h"
#include "base/random.h"
#include "controller/runtime/sandbox_setup.h"

/* That of Berth's image. */
#define UNPRIVILEGED_USER 65532

static cJSON *add_mount(cJSON *container)
{
    cJSON *mount = json_append_object(json_list(container, "volumeMounts"));
    json_set_string(mount, "name", AGENT_NAME);
    json_set_string(mount, "mountPath", AGENT_DIRECTORY);
    return mount;
}

/* It meets the Pod Security Standard "restricted", whatever the rest of the pod does. */
static void restrict_installer(cJSON *installer, const cJSON *spec)
{
    cJSON *security = json_member(installer, "securityContext");
    json_set(security, "allowPrivilegeEscalation", cJSON_CreateFalse());
    json_set(security, "readOnlyRootFilesystem", cJSON_CreateTrue());
    json_set(security, "runAsNonRoot", cJSON_CreateTrue());
    json_set_string(json_member(security, "seccompProfile"), "type", "RuntimeDefault");
    cJSON_AddItemToArray(json_list(json_member(security, "capabilities"), "drop"), cJSON_CreateString("ALL"));
    /* Otherwise the user is left open, because some clusters assign it. */
    if (json_integer(json_at(spec, "securityContext", "runAsUser"), -1) == 0)
        json_set_integer(security, "runAsUser", UNPRIVILEGED_USER);
}

static void add_installer(cJSON *spec, const cJSON *container, const char *image)
{
    static const char *const command[] = {AGENT_INSTALLER, "install", AGENT_DIRECTORY};
    cJSON *installer = json_append_object(json_list(spec, "initContainers"));
    json_set_string(installer, "name", AGENT_NAME);
    json_set_string(installer, "image", image);
    json_set_string(installer, "imagePullPolicy", "IfNotPresent");
    json_set_string(installer, "terminationMessagePolicy", "FallbackToLogsOnError");
    json_set(installer, "command", cJSON_CreateStringArray(command, ARRAY_LENGTH(command)));
    /* The same resources add nothing to the pod's, keep its QoS class, and pass any quota that the container passes. */
    if (json_at(container, "resources"))
        json_set(installer, "resources", cJSON_Duplicate(json_at(container, "resources"), true));
    restrict_installer(installer, spec);
    add_mount(installer);
}

/* A container has one postStart hook, so the agent runs the template's own. The caller frees it; NULL for none. */
static char *print_own_hook(const cJSON *container)
{
    const cJSON *hook = json_at(container, "lifecycle", "postStart");
    cJSON *get = (cJSON *)json_at(hook, "httpGet");
    if (get)
        json_set_integer(get, "port", container_port(container, json_at(get, "port")));
    return hook ? json_print(hook) : NULL;
}

static void set_start_hook(cJSON *container, struct agent_credential credential)
{
    AUTO_FREE char *own = print_own_hook(container);
    struct sha256_hex hash = sha256_hex(slice_of(credential.text));
    const char *const command[] = {(AGENT_PROGRAM), "start", "--credential-sha256", hash.text, "--then", own};
    cJSON *hook = cJSON_CreateObject();
    json_set(json_member(hook, "exec"), "command", cJSON_CreateStringArray(command, own ? 6 : 4));
    json_set(json_member(container, "lifecycle"), "postStart", hook);
}

void manifest_add_agent(cJSON *pod, const struct pool *pool, const struct runtime *runtime)
{
    if (!pool->sandbox.present)
        return;
    cJSON *spec = json_member(pod, "spec");
    cJSON *container = (cJSON *)item_named(json_at(spec, "containers"), pool->sandbox.container);
    cJSON *volume = json_append_object(json_list(spec, "volumes"));
    json_set_string(volume, "name", AGENT_NAME);
    json_member(volume, "emptyDir");
    add_installer(spec, container, runtime->agent_image);
    json_set(add_mount(container), "readOnly", cJSON_CreateTrue());

    const struct sandbox_secret *secret = runtime_sandbox_secret(runtime);
    struct random_name nonce = random_name(runtime->process);
    AUTO_FREE char *record = text_format("%s/%s/%s", pool->sandbox.container, secret->id, nonce.text);
    json_set_string(json_member(json_member(pod, "metadata"), "annotations"), ANNOTATION_AGENT, record);
    set_start_hook(container, sandbox_secret_new_credential(secret, pool->object.key, nonce.text));
}
