#include "agent/hook/run.h"

#include "base/address.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <nss.h>
#include <time.h>
#include <unistd.h>

#define HTTP_TIMEOUT_SECONDS 60

/* -1 and errno if it fails. */
static int dial(const struct sockaddr *to, int port)
{
    union address address = {0};
    memcpy(&address, to, to->sa_family == AF_INET ? sizeof address.v4 : sizeof address.v6);
    *(to->sa_family == AF_INET ? &address.v4.sin_port : &address.v6.sin6_port) = htons((uint16_t)port);
    int descriptor = socket(to->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    struct timeval limit = {HTTP_TIMEOUT_SECONDS};
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    if (connect(descriptor, &address.any, sizeof address) == 0)
        return descriptor;
    int failure = errno == EINPROGRESS ? ETIMEDOUT : errno;
    close(descriptor);
    errno = failure;
    return -1;
}

/* The kubelet would dial the pod's IP, which is among these. */
static int dial_pod(int port, struct error *error)
{
    struct ifaddrs *addresses = NULL;
    int descriptor = -1;
    getifaddrs(&addresses);
    for (const struct ifaddrs *own = addresses; own && descriptor < 0; own = own->ifa_next) {
        if (own->ifa_addr && (own->ifa_addr->sa_family == AF_INET || own->ifa_addr->sa_family == AF_INET6))
            descriptor = dial(own->ifa_addr, port);
    }
    error_set(error, "cannot connect to port %d: %s", port, strerror(errno));
    freeifaddrs(addresses);
    return descriptor;
}

static int dial_host(const char *host, int port, struct error *error)
{
    /* These two are part of the C library. The image's nsswitch.conf could name others. */
    __nss_configure_lookup("hosts", "files dns");
    struct addrinfo *addresses;
    int status = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (status != 0) {
        error_set(error, "cannot look up %s: %s", host, gai_strerror(status));
        return -1;
    }
    int descriptor = -1;
    for (const struct addrinfo *found = addresses; found && descriptor < 0; found = found->ai_next)
        descriptor = dial(found->ai_addr, port);
    error_set(error, "cannot connect to port %d of %s: %s", port, host, strerror(errno));
    freeaddrinfo(addresses);
    return descriptor;
}

static bool get(const struct hook *hook, struct error *error)
{
    int descriptor = hook->host ? dial_host(hook->host, hook->port, error) : dial_pod(hook->port, error);
    if (descriptor < 0)
        return false;
    char start[sizeof "HTTP/1." - 1];
    bool answered =
        send(descriptor, hook->request.data, hook->request.length, MSG_NOSIGNAL) == (ssize_t)hook->request.length &&
        recv(descriptor, start, sizeof start, MSG_WAITALL) == sizeof start &&
        memcmp(start, "HTTP/1.", sizeof start) == 0;
    close(descriptor);
    return answered ||
           error_set(error, "port %d closed, or gave no HTTP answer within %d s", hook->port, HTTP_TIMEOUT_SECONDS);
}

bool hook_run(const struct hook *hook, const struct environment *environment, struct error *error)
{
    if (hook->kind == HOOK_EXEC) {
        /* execvp searches the PATH of this process. */
        environ = environment->entries;
        execvp(hook->command[0], (char *const *)hook->command);
        error_set(error, "cannot start %s: %s", hook->command[0], strerror(errno));
        clearenv();
        return false;
    }
    if (hook->kind == HOOK_SLEEP)
        nanosleep(&(struct timespec){hook->seconds}, NULL);
    return hook->kind != HOOK_HTTP || get(hook, error);
}
