#include "agent/cmd/supervisor.h"

#include "agent/cmd/serve.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIRST_BACKOFF 20
#define LONGEST_BACKOFF (2 * SECOND)
/* An agent that has lived for this long is started again as if it had never failed. */
#define HEALTHY_LIFE (10 * SECOND)
#define START_TIMEOUT (30 * SECOND)
#define EXIT_CANNOT_LISTEN 3

static instant now(void)
{
    return (instant)(uv_hrtime() / 1000000);
}

/* One line to the caller of supervisor_start: empty once the agent listens, or else the reason why it does not. */
static void report(int pipe, const char *failure)
{
    if (pipe >= 0) {
        dprintf(pipe, "%s\n", failure);
        close(pipe);
    }
}

static void on_listening(void *pipe)
{
    report(*(int *)pipe, "");
}

static _Noreturn void run_agent(struct agent_server_options options, int report_pipe)
{
    options.restarted = report_pipe < 0;
    prctl(PR_SET_NAME, "berth-agent");
    struct error error;
    if (serve(&options, on_listening, &report_pipe, &error))
        _exit(EXIT_SUCCESS);
    report(report_pipe, error.message);
    _exit(EXIT_CANNOT_LISTEN);
}

/* Reaps every orphan meanwhile. */
static int wait_for_agent(pid_t agent)
{
    int status = 0;
    for (pid_t pid; agent > 0 && ((pid = waitpid(-1, &status, WUNTRACED)) > 0 || errno == EINTR);) {
        if (pid == agent && !WIFSTOPPED(status))
            break;
        if (pid == agent)
            kill(agent, SIGCONT);
    }
    return status;
}

static _Noreturn void supervise(const struct agent_server_options *options, int report_pipe)
{
    setsid();
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0 || dup2(nothing, 0) < 0 || dup2(nothing, 1) < 0 || dup2(nothing, 2) < 0) {
        report(report_pipe, "cannot open /dev/null");
        _exit(EXIT_FAILURE);
    }
    close(nothing);
    /* Another name, so that killing the agent by its name spares this process. */
    prctl(PR_SET_NAME, "berth-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, SIG_DFL);
    for (duration backoff = 0;; report_pipe = -1) {
        instant started_at = now();
        pid_t agent = fork();
        if (agent == 0)
            run_agent(*options, report_pipe);
        if (report_pipe >= 0)
            close(report_pipe);
        int status = wait_for_agent(agent);
        if (report_pipe >= 0 && (agent < 0 || (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_CANNOT_LISTEN)))
            _exit(EXIT_FAILURE);
        backoff = backoff && now() - started_at < HEALTHY_LIFE ? MIN(backoff * 2, LONGEST_BACKOFF) : FIRST_BACKOFF;
        uv_sleep((unsigned)backoff);
    }
}

static bool await_report(int pipe, struct error *error)
{
    char line[sizeof error->message];
    if (poll(&(struct pollfd){pipe, POLLIN}, 1, START_TIMEOUT) != 1)
        return error_set(error, "the agent did not listen within %s", duration_format(START_TIMEOUT).text);
    ssize_t count = read(pipe, line, sizeof line);
    if (count <= 0)
        return error_set(error, "the agent ended before it listened");
    return count == 1 || error_set(error, "%.*s", (int)count - 1, line);
}

static bool start_anew(const struct agent_server_options *options, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_set(error, "cannot make a pipe: %s", strerror(errno));
    /* Twice, so that the hook's own command, which takes the place of this process, has no child to wait for. */
    pid_t middle = fork();
    if (middle == 0) {
        close(ends[0]);
        if (fork() == 0)
            supervise(options, ends[1]);
        _exit(EXIT_SUCCESS);
    }
    if (middle < 0)
        error_set(error, "cannot fork: %s", strerror(errno));
    else
        waitpid(middle, NULL, 0);
    close(ends[1]);
    bool started = middle > 0 && await_report(ends[0], error);
    close(ends[0]);
    return started;
}

static bool is_listening(union address address)
{
    /* Such a socket takes both families, and a pod may have no IPv6 on its loopback. */
    if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr))
        address_from_ip("127.0.0.1", address_port(&address), &address);
    int probe = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool listening = connect(probe, &address.any, sizeof address) == 0;
    close(probe);
    return listening;
}

/* The lock is an abstract socket, which needs no writable file and goes with its last holder. -1 and errno if taken. */
static int take_lock(int port)
{
    struct sockaddr_un name = {AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "berth-agent-%d", port);
    int lock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (lock < 0 || bind(lock, (struct sockaddr *)&name, sizeof name) == 0)
        return lock;
    int failure = errno;
    close(lock);
    errno = failure;
    return -1;
}

bool supervisor_start(const struct agent_server_options *options, struct error *error)
{
    union address address;
    if (!address_parse_listen(options->listen, &address, error))
        return false;
    for (instant deadline = now() + START_TIMEOUT; now() < deadline; uv_sleep(10)) {
        int lock = take_lock(address_port(&address));
        if (lock >= 0) {
            bool started = start_anew(options, error);
            close(lock);
            return started;
        }
        if (errno != EADDRINUSE)
            return error_set(error, "cannot make a socket: %s", strerror(errno));
        if (is_listening(address))
            return true;
    }
    return error_set(error, "an agent was started before, and does not listen on %s", options->listen);
}
