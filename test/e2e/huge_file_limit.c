/*
 * Preloaded into a process, this makes its file limit look like 2^30, and fills its first 2,600 descriptors. The real
 * limit cannot be that high unless fs.nr_open is raised for the whole machine.
 */
#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

static struct rlimit pretended = {1 << 30, 1 << 30};

int getrlimit(__rlimit_resource_t resource, struct rlimit *rlimits)
{
    if (resource != RLIMIT_NOFILE)
        return prlimit(0, resource, NULL, rlimits);
    *rlimits = pretended;
    return 0;
}

int setrlimit(__rlimit_resource_t resource, const struct rlimit *rlimits)
{
    if (resource != RLIMIT_NOFILE)
        return prlimit(0, resource, rlimits, NULL);
    pretended = *rlimits;
    return 0;
}

long sysconf(int name)
{
    long (*real)(int) = (long (*)(int))dlsym(RTLD_NEXT, "sysconf");
    return name == _SC_OPEN_MAX ? (long)pretended.rlim_cur : real(name);
}

__attribute__((constructor)) static void fill_descriptors(void)
{
    struct rlimit real;
    prlimit(0, RLIMIT_NOFILE, NULL, &real);
    real.rlim_cur = real.rlim_max;
    prlimit(0, RLIMIT_NOFILE, &real, NULL);
    for (int i = 0; i < 2600 && dup(STDIN_FILENO) >= 0; i++) {
    }
}
