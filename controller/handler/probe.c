#include "controller/handler/probe.h"

#include "base/text.h"
#include "controller/handler/http.h"

#define FIRST_PAUSE 10
#define LONGEST_PAUSE SECOND
/* The kubelet's default. A check that needs longer is left to the kubelet. */
#define ANSWER_TIMEOUT SECOND

struct probe {
    struct loop *loop;
    struct http_request request;
    struct http_exchange *exchange;
    struct timer timer; /* the next try, which also ends one that hangs */
    struct buffer message;
    char *ip;
    instant began;
    void (*passed)(void *context);
    void *context;
};

void probe_cancel(struct probe *probe)
{
    if (!probe)
        return;
    http_cancel(probe->exchange);
    timer_stop(&probe->timer);
    buffer_free(&probe->message);
    free(probe->ip);
    free(probe);
}

/* A tenth of the time so far, so that an app is found at most that much later than it could have been. */
static duration pause_of(const struct probe *probe)
{
    return MIN(FIRST_PAUSE + (clock_monotonic(probe->timer.process) - probe->began) / 10, LONGEST_PAUSE);
}

static void on_response(void *context, const struct http_response *response)
{
    struct probe *probe = context;
    probe->exchange = NULL;
    bool status_passes = !probe->message.length || (response->status >= 200 && response->status < 400);
    if (response->outcome != HTTP_ANSWERED || !status_passes) {
        timer_start(&probe->timer, pause_of(probe));
        return;
    }
    probe->passed(probe->context);
    probe_cancel(probe);
}

static void try_once(struct timer *timer)
{
    struct probe *probe = container_of(timer, struct probe, timer);
    http_cancel(probe->exchange);
    /* The kernel would wait a second before it repeats a lost SYN. */
    probe->request.connect_timeout = MIN(5 * pause_of(probe), SECOND);
    probe->exchange = http_start(probe->loop, &probe->request, on_response, probe);
    timer_start(timer, probe->request.connect_timeout + ANSWER_TIMEOUT);
}

struct probe *probe_start(struct loop *loop, const char *ip, const struct pool_probe *check,
                          void (*passed)(void *context), void *context)
{
    struct probe *probe = memory_new(struct probe);
    *probe = (struct probe){.loop = loop,
                            .ip = text_copy(ip),
                            .began = clock_monotonic(loop_process(loop)),
                            .passed = passed,
                            .context = context};
    if (check->path) {
        http_begin_message(&probe->message, "GET", check->path, ip, check->port);
        buffer_append_text(&probe->message, "Accept: */*\r\nConnection: close\r\n\r\n");
    }
    probe->request =
        (struct http_request){.ip = probe->ip, .port = check->port, .message = buffer_slice(&probe->message)};
    timer_init(&probe->timer, loop_process(loop), try_once);
    try_once(&probe->timer);
    return probe;
}
