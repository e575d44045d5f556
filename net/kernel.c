#include "net/kernel.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define KEEP_ALIVE_PROBES 4

struct kernel_driver {
    struct socket_driver driver;
    struct loop *loop;
};

struct kernel_socket {
    struct socket socket;
    uv_poll_t poll;
    int descriptor;
    bool had_urgent_data;
};

static struct kernel_socket *kernel_of(struct socket *socket)
{
    return container_of(socket, struct kernel_socket, socket);
}

static struct socket *give_up(int descriptor, int error_number)
{
    close(descriptor);
    errno = error_number;
    return NULL;
}

static struct socket *wrap(struct socket_driver *driver, int descriptor)
{
    struct kernel_socket *kernel = memory_new(struct kernel_socket);
    kernel->socket.driver = driver;
    kernel->descriptor = descriptor;
    if (uv_poll_init(loop_uv(container_of(driver, struct kernel_driver, driver)->loop), &kernel->poll, descriptor) == 0)
        return &kernel->socket;
    free(kernel);
    return give_up(descriptor, ENOMEM);
}

static void set_option(int descriptor, int level, int name, int value)
{
    setsockopt(descriptor, level, name, &value, sizeof value);
}

static int open_descriptor(const union address *address, duration silence)
{
    int descriptor = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, (int)(silence / SECOND));
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, (int)(silence / SECOND / KEEP_ALIVE_PROBES));
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPCNT, KEEP_ALIVE_PROBES);
    return descriptor;
}

static socklen_t size_of(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

static struct socket *kernel_listen(struct socket_driver *driver, union address *address, duration silence)
{
    socklen_t size = size_of(address);
    int descriptor = open_descriptor(address, silence);
    if (descriptor < 0)
        return NULL;
    set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(descriptor, &address->any, size) != 0 || listen(descriptor, SOMAXCONN) != 0 ||
        getsockname(descriptor, &address->any, &size) != 0)
        return give_up(descriptor, errno);
    return wrap(driver, descriptor);
}

static struct socket *kernel_accept(struct socket *listener, union address *peer)
{
    socklen_t size = sizeof *peer;
    int descriptor = accept4(kernel_of(listener)->descriptor, &peer->any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return descriptor < 0 ? NULL : wrap(listener->driver, descriptor);
}

static struct socket *kernel_connect(struct socket_driver *driver, const union address *address, duration silence,
                                     int *failure)
{
    int descriptor = open_descriptor(address, silence);
    if (descriptor < 0)
        return NULL;
    *failure = connect(descriptor, &address->any, size_of(address)) == 0 || errno == EINPROGRESS ? 0 : errno;
    return wrap(driver, descriptor);
}

static bool kernel_connected(struct socket *socket)
{
    union address peer;
    return getpeername(kernel_of(socket)->descriptor, &peer.any, &(socklen_t){sizeof peer}) == 0;
}

static void on_poll(uv_poll_t *handle, int status, int polled)
{
    struct kernel_socket *kernel = container_of(handle, struct kernel_socket, poll);
    if (polled & UV_PRIORITIZED) {
        kernel->had_urgent_data = true;
        uv_poll_stop(handle);
    }
    int events = (polled & UV_READABLE ? SOCKET_READABLE : 0) | (polled & UV_WRITABLE ? SOCKET_WRITABLE : 0) |
                 (polled & UV_DISCONNECT ? SOCKET_PEER_CLOSED : 0);
    kernel->socket.ready(kernel->socket.context, status < 0 ? SOCKET_FAILED : events);
}

static void kernel_watch(struct socket *socket, int events)
{
    struct kernel_socket *kernel = kernel_of(socket);
    int wanted = (events & SOCKET_READABLE ? UV_READABLE : 0) | (events & SOCKET_WRITABLE ? UV_WRITABLE : 0) |
                 (events & SOCKET_PEER_CLOSED ? UV_DISCONNECT : 0);
    /* libuv reports errors only while it watches for something, so it watches for urgent data, which HTTP never sends.
     */
    if (events == SOCKET_FAILED && !kernel->had_urgent_data)
        wanted = UV_PRIORITIZED;
    uv_poll_start(&kernel->poll, wanted, on_poll);
}

static ssize_t kernel_receive(struct socket *socket, char *into, size_t size)
{
    return recv(kernel_of(socket)->descriptor, into, size, 0);
}

static ssize_t kernel_send(struct socket *socket, const struct slice *parts, size_t count)
{
    int descriptor = kernel_of(socket)->descriptor;
    struct iovec vector[SOCKET_MAX_PARTS];
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        vector[i] = (struct iovec){(void *)parts[i].data, parts[i].length};
        total += parts[i].length;
    }
    /* Joining small parts here is cheaper than having the kernel walk a vector. */
    char joined[4096];
    if (total > sizeof joined)
        return sendmsg(descriptor, &(struct msghdr){.msg_iov = vector, .msg_iovlen = count}, MSG_NOSIGNAL);
    char *at = joined;
    for (size_t i = 0; i < count; i++)
        at = parts[i].length ? mempcpy(at, parts[i].data, parts[i].length) : at;
    return send(descriptor, joined, total, MSG_NOSIGNAL);
}

static size_t kernel_unacknowledged(struct socket *socket)
{
    int waiting = 0;
    return ioctl(kernel_of(socket)->descriptor, SIOCOUTQ, &waiting) == 0 ? (size_t)waiting : 0;
}

static void kernel_shut(struct socket *socket)
{
    shutdown(kernel_of(socket)->descriptor, SHUT_WR);
}

static void on_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct kernel_socket, poll));
}

static void kernel_close(struct socket *socket, bool reset)
{
    struct kernel_socket *kernel = kernel_of(socket);
    if (reset)
        setsockopt(kernel->descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    uv_close((uv_handle_t *)&kernel->poll, on_closed);
    close(kernel->descriptor);
}

struct socket_driver *kernel_sockets_new(struct loop *loop)
{
    struct kernel_driver *kernel = memory_new(struct kernel_driver);
    kernel->driver = (struct socket_driver){
        .listen = kernel_listen,
        .accept = kernel_accept,
        .connect = kernel_connect,
        .connected = kernel_connected,
        .watch = kernel_watch,
        .receive = kernel_receive,
        .send = kernel_send,
        .unacknowledged = kernel_unacknowledged,
        .shut = kernel_shut,
        .close = kernel_close,
    };
    kernel->loop = loop;
    return &kernel->driver;
}
