#include "kube/transport/curl/multi.h"

#include <netinet/tcp.h>

/* Servers without HTTP/2 need a connection for each call in flight. */
#define IDLE_CONNECTION_LIMIT 48L

struct multi {
    CURLM *handle;
    struct loop *loop;
    struct timer timer, disposal;
    struct list arrivals, sockets;
    struct list_node retired;
    size_t jobs;
    bool has_new_jobs;
};

struct watched_socket {
    uv_poll_t poll;
    struct list_node node;
    curl_socket_t descriptor;
    int wanted;
    bool corked;
};

static void set_cork(struct watched_socket *watched, bool corked)
{
    if (watched && watched->corked != corked) {
        setsockopt(watched->descriptor, IPPROTO_TCP, TCP_CORK, &(int){corked}, sizeof(int));
        watched->corked = corked;
    }
}

static void drive(struct multi *multi, curl_socket_t descriptor, int events)
{
    int count;
    /* libcurl writes each request's head and body apart. On a shared connection, the cork makes one packet of all. */
    if (multi->has_new_jobs && multi->sockets.length == 1)
        set_cork(list_first(&multi->sockets, struct watched_socket, node), true);
    multi->has_new_jobs = false;
    curl_multi_socket_action(multi->handle, descriptor, events, &count);
    set_cork(list_first(&multi->sockets, struct watched_socket, node), false);
    for (struct multi_job *job; (job = list_first(&multi->arrivals, struct multi_job, node));) {
        list_remove(&job->node);
        job->arrived(job);
    }
    for (const CURLMsg *message; (message = curl_multi_info_read(multi->handle, &count));) {
        char *owner;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        struct multi_job *job = (void *)owner;
        job->finished(job, message->data.result);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct watched_socket *watched = container_of(poll, struct watched_socket, poll);
    /* libuv stops polling after an error. libcurl finds the error's cause by reading or writing. */
    if (status < 0) {
        events = watched->wanted;
        uv_poll_start(poll, events, on_ready);
    }
    drive(poll->data, watched->descriptor,
          (events & UV_READABLE ? CURL_CSELECT_IN : 0) | (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_poll_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct watched_socket, poll));
}

static void unwatch(struct watched_socket *watched)
{
    set_cork(watched, false);
    list_remove(&watched->node);
    uv_close((uv_handle_t *)&watched->poll, on_poll_closed);
}

static int on_socket(UNUSED CURL *easy, curl_socket_t descriptor, int what, void *context, void *socket_context)
{
    struct multi *multi = context;
    struct watched_socket *watched = socket_context;
    if (what == CURL_POLL_REMOVE) {
        if (watched)
            unwatch(watched);
        return 0;
    }
    if (!watched) {
        watched = memory_new(struct watched_socket);
        if (uv_poll_init_socket(loop_uv(multi->loop), &watched->poll, descriptor) != 0) {
            free(watched);
            return 0; /* the job ends at its deadline; an error here would end all of them */
        }
        watched->poll.data = multi;
        watched->descriptor = descriptor;
        list_append(&multi->sockets, &watched->node);
        curl_multi_assign(multi->handle, descriptor, watched);
    }
    /* libcurl says the same again for each new transfer, and libuv would make two system calls of that. */
    int wanted = (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
    if (wanted != watched->wanted)
        uv_poll_start(&watched->poll, wanted, on_ready);
    watched->wanted = wanted;
    return 0;
}

static void on_timer(struct timer *timer)
{
    drive(container_of(timer, struct multi, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int on_timeout_changed(UNUSED CURLM *handle, long delay, void *context)
{
    struct multi *multi = context;
    if (delay < 0)
        timer_stop(&multi->timer);
    else
        timer_start(&multi->timer,
                    delay ? delay + 1 : 0); /* our clock rounds down, and libcurl ignores an early call */
    return 0;
}

static void destroy(struct multi *multi)
{
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETFUNCTION, NULL);
    list_for_each(watched, &multi->sockets, struct watched_socket, node)
        unwatch(watched);
    curl_multi_cleanup(multi->handle);
    timer_stop(&multi->timer);
    timer_stop(&multi->disposal);
    list_remove(&multi->retired);
    free(multi);
}

static void on_disposal(struct timer *timer)
{
    destroy(container_of(timer, struct multi, disposal));
}

struct multi *multi_new(struct loop *loop)
{
    struct multi *multi = memory_new(struct multi);
    multi->loop = loop;
    multi->handle = curl_multi_init();
    timer_init(&multi->timer, loop_process(loop), on_timer);
    timer_init(&multi->disposal, loop_process(loop), on_disposal);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERFUNCTION, on_timeout_changed);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_MAXCONNECTS, IDLE_CONNECTION_LIMIT);
    return multi;
}

static void dispose_if_spent(struct multi *multi)
{
    if (multi->retired.list && !multi->jobs)
        timer_start(&multi->disposal, 0);
}

void multi_retire(struct multi *multi, struct list *retired)
{
    if (!multi)
        return;
    list_append(retired, &multi->retired);
    dispose_if_spent(multi);
}

void multi_free_retired(struct list *retired)
{
    list_for_each(multi, retired, struct multi, retired) {
        if (!multi->jobs)
            destroy(multi);
    }
}

void multi_job_start(struct multi_job *job, struct multi *multi)
{
    job->multi = multi;
    multi->jobs++;
    multi->has_new_jobs = true;
    curl_easy_setopt(job->easy, CURLOPT_PRIVATE, job);
    curl_multi_add_handle(multi->handle, job->easy);
}

void multi_job_stop(struct multi_job *job)
{
    struct multi *multi = job->multi;
    if (!multi)
        return;
    curl_multi_remove_handle(multi->handle, job->easy);
    list_remove(&job->node);
    job->multi = NULL;
    multi->jobs--;
    dispose_if_spent(multi);
}

void multi_job_note_arrival(struct multi_job *job)
{
    list_append(&job->multi->arrivals, &job->node);
}
