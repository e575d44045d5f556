#include "agent/cmd/serve.h"

#include <malloc.h>

static void on_stop(uv_signal_t *handle, UNUSED int number)
{
    loop_stop(handle->data);
}

static void prepare_process(const struct container *container)
{
    signal(SIGPIPE, SIG_IGN);
    /* A file that outgrows the container's limit is an error of its call. */
    signal(SIGXFSZ, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){container->file_limit.rlim_max, container->file_limit.rlim_max});
    /* Left alone, the threshold grows, and the memory of large messages is never given back. */
    mallopt(M_MMAP_THRESHOLD, 256 * 1024);
    mallopt(M_TRIM_THRESHOLD, 512 * 1024);
}

bool serve(const struct agent_server_options *options, void (*listening)(void *context), void *context,
           struct error *error)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    uv_signal_t signals[ARRAY_LENGTH(numbers)];
    prepare_process(options->container);
    struct loop *loop = loop_new();
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        uv_signal_init(loop_uv(loop), &signals[i]);
        signals[i].data = loop;
        uv_signal_start(&signals[i], on_stop, numbers[i]);
    }
    struct agent_server *server = agent_server_start(loop, options, error);
    bool started = server;
    if (started) {
        const union address *address = agent_server_address(server);
        log_info(loop_process(loop), "listening", "ip", address_ip(address).text, "port",
                 log_number(address_port(address)).text);
        if (listening)
            listening(context);
        loop_run(loop);
    }
    agent_server_free(server);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        uv_close((uv_handle_t *)&signals[i], NULL);
    loop_free(loop);
    return started;
}
