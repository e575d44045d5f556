#include "kube/connections.h"

/* Servers without HTTP/2 need a connection for each call in flight. */
#define IDLE_CONNECTION_LIMIT 48L

struct connections {
    CURLM *multi;
    struct loop *loop;
    struct timer timer, disposal;
    struct list arrivals, sockets;
    struct list_node retired;
    size_t transfers;
};

struct watched_socket {
    uv_poll_t poll;
    struct list_node node;
    curl_socket_t descriptor;
    int wanted;
};

static struct list retired_pools;

static void drive(struct connections *pool, curl_socket_t descriptor, int events)
{
    int count;
    curl_multi_socket_action(pool->multi, descriptor, events, &count);
    for (struct transfer *transfer; (transfer = list_first(&pool->arrivals, struct transfer, node));) {
        list_remove(&transfer->node);
        transfer->arrived(transfer);
    }
    for (const CURLMsg *message; (message = curl_multi_info_read(pool->multi, &count));) {
        char *owner;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        struct transfer *transfer = (void *)owner;
        transfer->finished(transfer, message->data.result);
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
    list_remove(&watched->node);
    uv_close((uv_handle_t *)&watched->poll, on_poll_closed);
}

static int on_socket(UNUSED CURL *easy, curl_socket_t descriptor, int what, void *context, void *socket_context)
{
    struct connections *pool = context;
    struct watched_socket *watched = socket_context;
    if (what == CURL_POLL_REMOVE) {
        if (watched)
            unwatch(watched);
        return 0;
    }
    if (!watched) {
        watched = memory_new(struct watched_socket);
        if (uv_poll_init_socket(loop_uv(pool->loop), &watched->poll, descriptor) != 0) {
            free(watched);
            return 0; /* the transfer ends at its deadline; an error here would end all of them */
        }
        watched->poll.data = pool;
        watched->descriptor = descriptor;
        list_append(&pool->sockets, &watched->node);
        curl_multi_assign(pool->multi, descriptor, watched);
    }
    watched->wanted = (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
    uv_poll_start(&watched->poll, watched->wanted, on_ready);
    return 0;
}

static void on_timer(struct timer *timer)
{
    drive(container_of(timer, struct connections, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int on_timeout_changed(UNUSED CURLM *multi, long delay, void *context)
{
    struct connections *pool = context;
    if (delay < 0)
        timer_stop(&pool->timer);
    else
        timer_start(&pool->timer, delay ? delay + 1 : 0); /* our clock rounds down, and libcurl ignores an early call */
    return 0;
}

static void destroy(struct connections *pool)
{
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETFUNCTION, NULL);
    list_for_each(watched, &pool->sockets, struct watched_socket, node)
        unwatch(watched);
    curl_multi_cleanup(pool->multi);
    timer_stop(&pool->timer);
    timer_stop(&pool->disposal);
    list_remove(&pool->retired);
    free(pool);
}

static void on_disposal(struct timer *timer)
{
    destroy(container_of(timer, struct connections, disposal));
}

struct connections *connections_new(struct loop *loop)
{
    struct connections *pool = memory_new(struct connections);
    pool->loop = loop;
    pool->multi = curl_multi_init();
    timer_init(&pool->timer, loop_process(loop), on_timer);
    timer_init(&pool->disposal, loop_process(loop), on_disposal);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERFUNCTION, on_timeout_changed);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_MAXCONNECTS, IDLE_CONNECTION_LIMIT);
    return pool;
}

static void dispose_if_spent(struct connections *pool)
{
    if (pool->retired.list && !pool->transfers)
        timer_start(&pool->disposal, 0);
}

void connections_retire(struct connections *pool)
{
    if (!pool)
        return;
    list_append(&retired_pools, &pool->retired);
    dispose_if_spent(pool);
}

void connections_free_retired(void)
{
    list_for_each(retired, &retired_pools, struct connections, retired) {
        if (!retired->transfers)
            destroy(retired);
    }
}

void transfer_start(struct transfer *transfer, struct connections *pool)
{
    transfer->pool = pool;
    pool->transfers++;
    curl_easy_setopt(transfer->easy, CURLOPT_PRIVATE, transfer);
    curl_multi_add_handle(pool->multi, transfer->easy);
}

void transfer_stop(struct transfer *transfer)
{
    struct connections *pool = transfer->pool;
    if (!pool)
        return;
    curl_multi_remove_handle(pool->multi, transfer->easy);
    list_remove(&transfer->node);
    transfer->pool = NULL;
    pool->transfers--;
    dispose_if_spent(pool);
}

void transfer_note_arrival(struct transfer *transfer)
{
    list_append(&transfer->pool->arrivals, &transfer->node);
}
