#include "agent/system/spawn.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum step { STEP_PREPARE, STEP_USER, STEP_DIRECTORY, STEP_EXECUTE };

/* The child shares the agent's memory until it executes, and so reports a failure here. */
struct attempt {
    const struct program *program;
    const int *descriptors;
    const char *search_path;
    bool terminal;
    volatile enum step step;
    volatile int failure;
};

/* posix_spawn cannot change the user, and libuv's spawn forks, which costs more. */
static bool prepare(struct attempt *attempt)
{
    const struct user *user = attempt->program->user;
    /* The C library refuses to touch the signals that it keeps for itself. All zeros is SIG_DFL. */
    static const unsigned long by_default[8] = {0};
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, by_default, NULL, NSIG / 8);
    if (setsid() < 0 || (attempt->terminal && ioctl(attempt->descriptors[0], TIOCSCTTY, 0) != 0))
        return false;
    for (int i = 0; i < 3; i++) {
        if (dup2(attempt->descriptors[i], i) < 0)
            return false;
    }
    /* Old kernels lack this. The agent's descriptors all close on exec anyway. */
    close_range(3, UINT_MAX, 0);
    setrlimit(RLIMIT_NOFILE, &user->container->file_limit);

    attempt->step = STEP_USER;
    if (user->other && (syscall(SYS_setgroups, user->group_count, user->groups) != 0 ||
                        syscall(SYS_setgid, user->gid) != 0 || syscall(SYS_setuid, user->uid) != 0))
        return false;
    attempt->step = STEP_DIRECTORY;
    if (chdir(attempt->program->directory) != 0)
        return false;
    attempt->step = STEP_EXECUTE;
    sigset_t none;
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

/* Returns only if it fails. execvpe would search the agent's own PATH. */
static void execute(const struct attempt *attempt)
{
    char *const *arguments = (char *const *)attempt->program->arguments;
    char *const *variables = attempt->program->environment->entries;
    if (strchr(arguments[0], '/')) {
        execve(arguments[0], arguments, variables);
        return;
    }
    int failure = ENOENT;
    size_t length = strlen(arguments[0]);
    for (struct slice rest = slice_of(attempt->search_path); rest.length;) {
        struct slice directory = slice_take(&rest, ':');
        char path[PATH_MAX];
        if (!directory.length || directory.length + length + 2 > sizeof path)
            continue;
        char *name = mempcpy(path, directory.data, directory.length);
        *name++ = '/';
        memcpy(name, arguments[0], length + 1);
        execve(path, arguments, variables);
        if (errno != ENOENT && errno != ENOTDIR)
            failure = errno;
    }
    errno = failure;
}

static __attribute__((noinline)) pid_t fork_and_execute(struct attempt *attempt)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): it makes only system calls */
    pid_t pid = vfork();
    if (pid == 0) {
        if (prepare(attempt))
            execute(attempt);
        attempt->failure = errno;
        _exit(127);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    return pid;
}

static void describe_failure(const struct attempt *attempt, struct error *error)
{
    const char *cause = strerror(attempt->failure);
    if (attempt->step == STEP_USER)
        error_set(error, "cannot become uid %u: %s", attempt->program->user->uid, cause);
    else if (attempt->step == STEP_DIRECTORY)
        error_set(error, "cannot enter the directory %.300s: %s", attempt->program->directory, cause);
    else
        error_set(error, "cannot start %.300s: %s", attempt->program->arguments[0], cause);
}

pid_t spawn_program(const struct program *program, const int descriptors[3], bool terminal, struct error *error)
{
    struct attempt attempt = {program, descriptors, environment_get(program->environment, "PATH"), terminal};
    /* No handler of the agent may run in the child. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork_and_execute(&attempt);
    if (pid < 0)
        attempt.failure = errno;
    sigprocmask(SIG_SETMASK, &before, NULL);
    /* The child's change of identity has reset this for the memory that they shared. */
    if (program->user->other)
        prctl(PR_SET_DUMPABLE, 0);
    if (!attempt.failure)
        return pid;
    if (pid > 0)
        waitpid(pid, NULL, 0);
    describe_failure(&attempt, error);
    errno = attempt.failure;
    return -1;
}

bool spawn_ran_out(int error_number)
{
    return error_number == EAGAIN || error_number == EMFILE || error_number == ENFILE || error_number == ENOMEM ||
           error_number == ENOSPC;
}

void spawn_signal_session(pid_t leader, int signal_number)
{
    kill(-leader, signal_number);
    /* A shell with job control gives each job a group of its own, and only /proc lists those. */
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        int64_t pid;
        if (!text_to_integer(entry->d_name, &pid) || getsid((pid_t)pid) != leader)
            continue;
        pid_t group = getpgid((pid_t)pid);
        /* Killing the whole group also catches what it forks meanwhile. Other signals must arrive only once. */
        if (group > 1 && group != leader)
            kill(signal_number == SIGKILL ? -group : (pid_t)pid, signal_number);
    }
    closedir(processes);
}

int spawn_exit_code(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
