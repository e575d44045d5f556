#include "agent/system/child.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define READ_SIZE ((size_t)48 * 1024)
#define READ_SIZE_WHEN_CONGESTED ((size_t)3 * 1024)
/* More than a terminal holds. Unlike a pipe, it does not tell how much that is. */
#define TERMINAL_CAPACITY (128 * 1024)

struct children {
    struct loop *loop;
    const struct budget *budget;
    uv_signal_t exits;
    struct list running, left_pipes;
    char bytes[];
};

/* The agent's end of a pipe or a terminal. */
struct pipe_end {
    uv_poll_t poll;
    struct list_node node; /* among the left pipes */
    struct children *children;
    struct child *child; /* NULL once it is left behind */
    int descriptor;
    enum child_channel channel;
    size_t owed; /* after the linger: how much of it still belongs to the child */
};

struct child {
    struct list_node node;
    struct children *children;
    struct child_options options;
    struct pipe_end *input, *outputs[2]; /* NULL when closed */
    struct timer linger, finish;
    pid_t pid;
    int wait_status;
    bool exited, lingered, paused, awaits_pipes;
};

static void on_end_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct pipe_end, poll));
}

static void close_end(struct pipe_end **place)
{
    struct pipe_end *end = *place;
    if (!end)
        return;
    *place = NULL;
    list_remove(&end->node);
    uv_close((uv_handle_t *)&end->poll, on_end_closed);
    close(end->descriptor);
}

/* Takes the descriptor over, also if it fails. */
static struct pipe_end *open_end(struct child *child, int descriptor, enum child_channel channel)
{
    if (descriptor < 0)
        return NULL;
    struct pipe_end *end = memory_new(struct pipe_end);
    *end = (struct pipe_end){.children = child->children, .child = child, .descriptor = descriptor, .channel = channel};
    int status = uv_poll_init(loop_uv(child->children->loop), &end->poll, descriptor);
    if (status == 0)
        return end;
    close(descriptor);
    free(end);
    errno = -status;
    return NULL;
}

static bool would_block(ssize_t count)
{
    return count < 0 && (errno == EAGAIN || errno == EINTR);
}

static void on_left_readable(uv_poll_t *handle, int status, UNUSED int events)
{
    struct pipe_end *end = container_of(handle, struct pipe_end, poll);
    ssize_t count = read(end->descriptor, end->children->bytes, READ_SIZE);
    if (status < 0 || (count <= 0 && !would_block(count)))
        close_end(&end);
}

/* Closing a pipe would kill a daemon at its next line of output. Closing a terminal hangs it up, as is usual. */
static void leave_behind(struct pipe_end **place)
{
    struct pipe_end *end = *place;
    if (!end || end->channel == CHILD_TERMINAL) {
        close_end(place);
        return;
    }
    *place = NULL;
    end->child = NULL;
    struct list *left = &end->children->left_pipes;
    if (left->length == CHILD_MAX_LEFT_PIPES)
        close_end(&(struct pipe_end *){list_first(left, struct pipe_end, node)});
    list_append(left, &end->node);
    uv_poll_start(&end->poll, UV_READABLE, on_left_readable);
}

/* Reads once, and hands over what it finds. */
static void pump(struct child *child, struct pipe_end **place)
{
    struct pipe_end *end = *place;
    struct children *children = child->children;
    size_t size = children->budget->used > children->budget->limit / 2 ? READ_SIZE_WHEN_CONGESTED : READ_SIZE;
    ssize_t count = read(end->descriptor, children->bytes, child->lingered ? MIN(size, end->owed) : size);
    if (count > 0) {
        end->owed -= MIN(end->owed, (size_t)count);
        child->options.output(child->options.context, end->channel, (struct slice){children->bytes, (size_t)count});
    } else if (would_block(count)) {
        end->owed = 0;
    } else {
        close_end(place);
    }
}

static void finish_if_due(struct child *child)
{
    if (child->exited && !child->paused && (child->lingered || (!child->outputs[0] && !child->outputs[1])))
        timer_start(&child->finish, 0);
}

static void on_readable(uv_poll_t *handle, UNUSED int status, UNUSED int events)
{
    struct pipe_end *end = container_of(handle, struct pipe_end, poll);
    struct child *child = end->child;
    pump(child, &child->outputs[end == child->outputs[1]]);
    finish_if_due(child);
}

static void watch_outputs(struct child *child)
{
    for (size_t i = 0; i < ARRAY_LENGTH(child->outputs); i++) {
        if (child->outputs[i])
            uv_poll_start(&child->outputs[i]->poll, child->paused || child->lingered ? 0 : UV_READABLE, on_readable);
    }
    finish_if_due(child);
}

static void on_finish(struct timer *timer)
{
    struct child *child = container_of(timer, struct child, finish);
    for (size_t i = 0; i < ARRAY_LENGTH(child->outputs); i++) {
        while (!child->paused && child->outputs[i] && child->outputs[i]->owed)
            pump(child, &child->outputs[i]);
    }
    if (child->paused)
        return;
    timer_stop(&child->linger);
    timer_stop(&child->finish);
    leave_behind(&child->outputs[0]);
    leave_behind(&child->outputs[1]);
    /* So that no later call reports the end again. */
    void (*ended)(void *, int) = child->options.ended;
    child->options.ended = NULL;
    if (ended)
        ended(child->options.context, child->wait_status);
}

static void on_lingered(struct timer *timer)
{
    struct child *child = container_of(timer, struct child, linger);
    child->lingered = true;
    for (size_t i = 0; i < ARRAY_LENGTH(child->outputs); i++) {
        struct pipe_end *end = child->outputs[i];
        int waiting = TERMINAL_CAPACITY;
        if (end && end->channel != CHILD_TERMINAL)
            ioctl(end->descriptor, FIONREAD, &waiting);
        if (end)
            end->owed = (size_t)waiting;
    }
    watch_outputs(child);
}

static void on_exits(uv_signal_t *handle, UNUSED int signal_number)
{
    struct children *children = container_of(handle, struct children, exits);
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        list_for_each(child, &children->running, struct child, node) {
            if (child->pid != pid)
                continue;
            list_remove(&child->node);
            child->exited = true;
            child->wait_status = wait_status;
            child_await_pipes(child, child->awaits_pipes);
            finish_if_due(child);
        }
    }
}

/* These two put the child's own ends in `far`, for the caller to close. */
static bool open_pipes(struct child *child, int far[3])
{
    int ends[2];
    for (int i = 0; i < 2; i++) {
        if (pipe2(ends, O_CLOEXEC) != 0)
            return false;
        far[i + 1] = ends[1];
        if (!(child->outputs[i] = open_end(child, ends[0], i ? CHILD_STDERR : CHILD_STDOUT)))
            return false;
    }
    if (child->options.input_file)
        return (far[0] = fcntl(*child->options.input_file, F_DUPFD_CLOEXEC, 3)) >= 0;
    if (!child->options.input)
        return (far[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    far[0] = ends[0];
    return (child->input = open_end(child, ends[1], CHILD_STDOUT));
}

static bool open_terminal(struct child *child, int far[3])
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    char name[64];
    struct termios modes;
    if (!(child->outputs[0] = open_end(child, master, CHILD_TERMINAL)) ||
        !(child->input = open_end(child, fcntl(master, F_DUPFD_CLOEXEC, 0), CHILD_TERMINAL)) || unlockpt(master) != 0 ||
        ptsname_r(master, name, sizeof name) != 0)
        return false;
    far[0] = far[1] = far[2] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (far[0] < 0 || tcgetattr(far[0], &modes) != 0)
        return false;
    modes.c_iflag |= IUTF8;
    const struct user *user = child->options.program.user;
    /* Without the right to give it away, the user still has it through the descriptors. */
    if (user->other && fchown(far[0], user->uid, (gid_t)-1) != 0 && errno != EPERM)
        return false;
    return tcsetattr(far[0], TCSANOW, &modes) == 0 && child_resize(child, *child->options.terminal);
}

struct child *child_start(struct children *children, const struct child_options *options, struct error *error)
{
    struct child *child = memory_new(struct child);
    *child = (struct child){.children = children, .options = *options, .pid = -1};
    timer_init(&child->linger, loop_process(children->loop), on_lingered);
    timer_init(&child->finish, loop_process(children->loop), on_finish);
    int far[3] = {-1, -1, -1};
    bool opened = options->terminal ? open_terminal(child, far) : open_pipes(child, far);
    if (opened)
        child->pid = spawn_program(&options->program, far, options->terminal, error);
    int failure = errno;
    if (!opened)
        error_set(error, "cannot open %s: %s", options->terminal ? "a terminal" : "pipes", strerror(failure));
    for (int i = 0; i < (options->terminal ? 1 : 3); i++) {
        if (far[i] >= 0)
            close(far[i]);
    }
    if (child->pid < 0) {
        child_free(child);
        errno = failure;
        return NULL;
    }
    list_append(&children->running, &child->node);
    watch_outputs(child);
    return child;
}

void child_free(struct child *child)
{
    if (!child)
        return;
    child_signal(child, SIGKILL);
    list_remove(&child->node);
    timer_stop(&child->linger);
    timer_stop(&child->finish);
    close_end(&child->input);
    close_end(&child->outputs[0]);
    close_end(&child->outputs[1]);
    free(child);
}

pid_t child_pid(const struct child *child)
{
    return child->pid;
}

bool child_exited(const struct child *child)
{
    return child->exited;
}

void child_signal(struct child *child, int signal_number)
{
    if (child->pid > 0 && !child->exited)
        spawn_signal_session(child->pid, signal_number);
}

void child_pause(struct child *child, bool paused)
{
    if (child->paused == paused)
        return;
    child->paused = paused;
    watch_outputs(child);
}

void child_await_pipes(struct child *child, bool awaited)
{
    child->awaits_pipes = awaited;
    if (awaited)
        timer_stop(&child->linger);
    else if (child->exited && !child->lingered && child->options.ended)
        timer_start(&child->linger, CHILD_LINGER);
}

static void on_writable(uv_poll_t *handle, UNUSED int status, UNUSED int events)
{
    struct child *child = container_of(handle, struct pipe_end, poll)->child;
    uv_poll_stop(handle);
    /* A full terminal that nobody has open is reported as ready for ever, and takes nothing. */
    if (child->input->channel == CHILD_TERMINAL && (child->exited || !child->outputs[0]))
        close_end(&child->input);
    child->options.writable(child->options.context);
}

ssize_t child_write(struct child *child, struct slice bytes)
{
    if (!child->input)
        return -1;
    ssize_t count = write(child->input->descriptor, bytes.data, bytes.length);
    if (count < 0 && !would_block(count))
        return -1;
    count = MAX(count, 0);
    if ((size_t)count < bytes.length)
        uv_poll_start(&child->input->poll, UV_WRITABLE, on_writable);
    return count;
}

void child_close_input(struct child *child)
{
    close_end(&child->input);
}

bool child_resize(struct child *child, struct terminal_size size)
{
    struct winsize window = {.ws_row = size.rows, .ws_col = size.columns};
    return child->input && ioctl(child->input->descriptor, TIOCSWINSZ, &window) == 0;
}

struct children *children_new(struct loop *loop, const struct budget *budget)
{
    struct children *children = memory_resize(NULL, sizeof *children + READ_SIZE);
    *children = (struct children){loop, budget};
    uv_signal_init(loop_uv(loop), &children->exits);
    uv_signal_start(&children->exits, on_exits, SIGCHLD);
    return children;
}

static void on_children_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct children, exits));
}

void children_free(struct children *children)
{
    list_for_each(end, &children->left_pipes, struct pipe_end, node)
        close_end(&(struct pipe_end *){end});
    uv_close((uv_handle_t *)&children->exits, on_children_closed);
}
