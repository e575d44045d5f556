#include "controller/handler/probe.h"

#include "base/text.h"
#include "base/timer.h"
#include "controller/handler/pod_request.h"

#define FIRST_PAUSE 10
#define LONGEST_PAUSE SECOND
/* The kubelet's default. A check that needs longer is left to the kubelet. */
#define ANSWER_TIMEOUT SECOND

struct probe {
    const struct runtime *runtime;
    struct pod_request_options options;
    struct http_field accept;
    struct pod_request *request;
    struct timer timer; /* the next try, which also ends one that hangs */
    char *ip, *path;
    instant began;
    void (*passed)(void *context);
    void *context;
};

void probe_cancel(struct probe *probe)
{
    if (!probe)
        return;
    pod_request_cancel(probe->request);
    timer_stop(&probe->timer);
    free(probe->path);
    free(probe->ip);
    free(probe);
}

/* A tenth of the time so far, so that an app is found at most that much later than it could have been. */
static duration pause_of(const struct probe *probe)
{
    return MIN(FIRST_PAUSE + (clock_monotonic(probe->timer.process) - probe->began) / 10, LONGEST_PAUSE);
}

static void on_response(void *context, const struct pod_response *response)
{
    struct probe *probe = context;
    probe->request = NULL;
    bool status_passes = !probe->path || (response->status >= 200 && response->status < 400);
    if (response->outcome != POD_ANSWERED || !status_passes) {
        timer_start(&probe->timer, pause_of(probe));
        return;
    }
    probe->passed(probe->context);
    probe_cancel(probe);
}

static void try_once(struct timer *timer)
{
    struct probe *probe = container_of(timer, struct probe, timer);
    pod_request_cancel(probe->request);
    /* The kernel would wait a second before it repeats a lost SYN. */
    probe->options.connect_timeout = MIN(5 * pause_of(probe), SECOND);
    probe->request = pod_request_start(probe->runtime, &probe->options, on_response, probe);
    timer_start(timer, probe->options.connect_timeout + ANSWER_TIMEOUT);
}

struct probe *probe_start(const struct runtime *runtime, const char *ip, const struct pool_probe *check,
                          void (*passed)(void *context), void *context)
{
    struct probe *probe = memory_new(struct probe);
    *probe = (struct probe){
        .runtime = runtime,
        .accept = {SLICE("Accept"), SLICE("*/*")},
        .ip = text_copy(ip),
        .path = text_copy(check->path),
        .began = clock_monotonic(runtime->process),
        .passed = passed,
        .context = context,
    };
    probe->options = (struct pod_request_options){probe->ip,   check->port,    probe->path ? "GET" : NULL,
                                                  probe->path, &probe->accept, 1};
    timer_init(&probe->timer, runtime->process, try_once);
    try_once(&probe->timer);
    return probe;
}
