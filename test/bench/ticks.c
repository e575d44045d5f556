/*
 * Both ends of the benchmark of cycles' lateness, on loopback.
 *
 *     ticks sink PORT   answers calls. A byte on standard input prints "CALLS P50 P99" in milliseconds, and starts anew
 *     ticks loop PORT   the bare peer: a timer and a connection per job, and nothing else
 *
 * A call's lateness is the time since the sink answered that job's last call, less the delay.
 */
#include "base/address.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/time.h"

#include <signal.h>
#include <stdio.h>
#include <uv.h>

#define JOBS 500
#define DELAY 100
#define SAMPLE_LIMIT 1000000

static const char job_header[] = "Berth-Job: job-";
static double answered_at[JOBS];
static double samples[SAMPLE_LIMIT];
static size_t sample_count;

static void lend_buffer(UNUSED uv_handle_t *handle, UNUSED size_t wanted, uv_buf_t *buffer)
{
    static char bytes[4096];
    *buffer = uv_buf_init(bytes, sizeof bytes - 1);
}

static void send_text(uv_stream_t *stream, const char *text)
{
    uv_buf_t buffer = uv_buf_init((char *)text, (unsigned)strlen(text));
    uv_try_write(stream, &buffer, 1);
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

/* A call has no body and is written at once, so on loopback it is read at once. */
static void on_call(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    if (count < 0)
        uv_close((uv_handle_t *)stream, free_handle);
    if (count <= 0)
        return;
    buffer->base[count] = '\0';
    const char *name = strstr(buffer->base, job_header);
    double *last = &answered_at[name ? strtoul(name + strlen(job_header), NULL, 10) % JOBS : 0];
    double now = (double)uv_hrtime() / 1e9;
    if (*last && sample_count < SAMPLE_LIMIT)
        samples[sample_count++] = (now - *last) * 1000 - DELAY;
    *last = now;
    send_text(stream, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
}

static void on_connection(uv_stream_t *listener, UNUSED int status)
{
    uv_tcp_t *client = memory_new(uv_tcp_t);
    uv_tcp_init(listener->loop, client);
    if (uv_accept(listener, (uv_stream_t *)client) == 0)
        uv_read_start((uv_stream_t *)client, lend_buffer, on_call);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void on_question(UNUSED uv_stream_t *stream, ssize_t count, UNUSED const uv_buf_t *buffer)
{
    if (count < 0)
        exit(0);
    qsort(samples, sample_count, sizeof *samples, compare);
    printf("%zu %f %f\n", sample_count, samples[sample_count / 2], samples[sample_count * 99 / 100]);
    fflush(stdout);
    sample_count = 0;
    memset(answered_at, 0, sizeof answered_at);
}

static void start_sink(const union address *address)
{
    static uv_tcp_t listener;
    static uv_pipe_t input;
    uv_tcp_init(uv_default_loop(), &listener);
    if (uv_tcp_bind(&listener, &address->any, 0) || uv_listen((uv_stream_t *)&listener, SOMAXCONN, on_connection))
        exit(1);
    uv_pipe_init(uv_default_loop(), &input, 0);
    uv_pipe_open(&input, 0);
    uv_read_start((uv_stream_t *)&input, lend_buffer, on_question);
}

static struct job {
    uv_tcp_t socket;
    uv_connect_t connect;
    uv_timer_t timer;
    int serial;
} jobs[JOBS];

static void on_due(uv_timer_t *timer)
{
    struct job *job = container_of(timer, struct job, timer);
    AUTO_FREE char *call = text_format("POST /echo HTTP/1.1\r\nHost: sink\r\nBerth-Call: cycle\r\n%s%td\r\n"
                                       "Berth-Serial: %d\r\nContent-Length: 0\r\n\r\n",
                                       job_header, job - jobs, ++job->serial);
    send_text((uv_stream_t *)&job->socket, call);
}

static void on_answer(uv_stream_t *stream, ssize_t count, UNUSED const uv_buf_t *buffer)
{
    if (count < 0)
        exit(1);
    if (count > 0)
        uv_timer_start(&container_of(stream, struct job, socket)->timer, on_due, DELAY, 0);
}

static void on_connected(uv_connect_t *request, int status)
{
    struct job *job = container_of(request, struct job, connect);
    if (status != 0)
        exit(1);
    uv_read_start((uv_stream_t *)&job->socket, lend_buffer, on_answer);
    uv_timer_start(&job->timer, on_due, (uint64_t)(job - jobs) * DELAY / JOBS, 0);
}

static void start_jobs(const union address *address)
{
    for (struct job *job = jobs; job < jobs + JOBS; job++) {
        uv_timer_init(uv_default_loop(), &job->timer);
        uv_tcp_init(uv_default_loop(), &job->socket);
        uv_tcp_nodelay(&job->socket, 1);
        uv_tcp_connect(&job->connect, &job->socket, &address->any, on_connected);
    }
}

int main(int count, char **arguments)
{
    union address address;
    int64_t port;
    if (count != 3 || !text_to_integer(arguments[2], &port) || !address_from_ip("127.0.0.1", (int)port, &address))
        return 2;
    signal(SIGPIPE, SIG_IGN);
    if (text_equal(arguments[1], "sink"))
        start_sink(&address);
    else
        start_jobs(&address);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
