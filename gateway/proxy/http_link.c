#include "gateway/proxy/http_link.h"

#define PROBE_TIMEOUT 500

struct http_link {
    struct instance_link link;
    struct process *process;
    struct http_client *client;
};

struct port_probe {
    struct http_stream *stream;
    struct timer first_look;
    void (*done)(void *context, enum port_probe_result result);
    void *context;
};

static void cancel_probe(struct port_probe *probe)
{
    timer_stop(&probe->first_look);
    http_stream_close(probe->stream);
    free(probe);
}

static enum port_probe_result result_of(enum http_failure failure)
{
    switch (failure) {
    case HTTP_FAILURE_NONE:
        return PORT_ACCEPTS;
    case HTTP_FAILURE_REFUSED:
        return PORT_REFUSES;
    case HTTP_FAILURE_OUT_OF_DESCRIPTORS:
    case HTTP_FAILURE_NO_SOCKET:
        return PORT_NOT_TRIED;
    default:
        return PORT_IS_SILENT;
    }
}

static void look(void *context)
{
    struct port_probe *probe = context;
    struct http_stream_status status = http_stream_status(probe->stream);
    if (status.phase != HTTP_STREAM_OPEN && !status.failure)
        return;
    struct port_probe ended = *probe;
    cancel_probe(probe);
    ended.done(ended.context, result_of(status.failure));
}

static void on_first_look(struct timer *timer)
{
    look(container_of(timer, struct port_probe, first_look));
}

static struct port_probe *start_probe(struct instance_link *link, const char *ip, int port,
                                      void (*done)(void *context, enum port_probe_result result), void *context)
{
    struct http_link *http = container_of(link, struct http_link, link);
    struct port_probe *probe = memory_new(struct port_probe);
    probe->done = done;
    probe->context = context;
    probe->stream = http_client_open(
        http->client, &(struct http_target){.ip = ip, .port = port, .connect_timeout = PROBE_TIMEOUT}, look, probe);
    timer_init(&probe->first_look, http->process, on_first_look);
    timer_start(&probe->first_look, 0);
    return probe;
}

static void close_idle(struct instance_link *link, const char *endpoint_id)
{
    http_client_close_idle(container_of(link, struct http_link, link)->client, endpoint_id);
}

static void disconnect(struct instance_link *link, const char *endpoint_id)
{
    http_client_forget(container_of(link, struct http_link, link)->client, endpoint_id);
}

struct instance_link *http_link_new(struct process *process, struct http_client *client)
{
    struct http_link *http = memory_new(struct http_link);
    *http = (struct http_link){{start_probe, cancel_probe, close_idle, disconnect}, process, client};
    return &http->link;
}

void http_link_free(struct instance_link *link)
{
    free(container_of(link, struct http_link, link));
}
