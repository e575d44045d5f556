/* Fills in what every request to an agent has. */
#include "controller/handler/agent_request.h"

#include "api/agent_run.h"
#include "base/text.h"
#include "controller/runtime/sandbox_setup.h"

bool agent_is_in(const struct pod *pod, const char *container)
{
    return pod->agent && text_equal(pod->agent->container, container);
}

struct pod_request *agent_request_start(const struct runtime *runtime, const struct pod *pod, const char *old,
                                        struct pod_request_options options, pod_callback *callback, void *context)
{
    struct agent_credential credential;
    if (!sandbox_secret_credential(runtime_sandbox_secret(runtime), pod, &credential))
        return NULL;
    const struct http_field fields[] = {
        {SLICE(AGENT_FIELD_CREDENTIAL), slice_of(credential.text)},
        {SLICE(AGENT_FIELD_REMOVE), slice_trim(slice_of(old))},
    };
    options.fields = fields;
    options.field_count = old ? 2 : 1;
    options.ip = pod->ip ? pod->ip : "";
    options.port = AGENT_PORT;
    options.connect_timeout = AGENT_CONNECT_TIMEOUT;
    options.fence = runtime->fence;
    /* An agent keeps an idle connection for far longer than this side does, so no request crosses its closing. */
    options.keep_for = pod->object.uid;
    return pod_request_start(runtime, &options, callback, context);
}
