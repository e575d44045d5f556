/* Finds a run's processes in /proc. */
#include "agent/runs/family.h"

#include "agent/system/small_file.h"
#include "base/text.h"

#include <dirent.h>
#include <signal.h>
#include <unistd.h>

/* Linux lets a program have a quarter of its stack for its environment, which is usually this much. */
#define FILE_LIMIT ((size_t)2 * 1024 * 1024)

/* Empty if the process has gone or is another user's. */
static struct buffer read_file(pid_t pid, const char *name)
{
    struct buffer bytes = {0};
    AUTO_FREE char *path = text_format("/proc/%d/%s", pid, name);
    small_file_read(path, FILE_LIMIT, &bytes);
    return bytes;
}

static bool is_zombie(pid_t pid)
{
    AUTO_BUFFER struct buffer stat = read_file(pid, "stat");
    /* The state follows the program's name, which may hold anything. */
    const char *name_end = strrchr(buffer_slice(&stat).data, ')');
    return !name_end || text_has_prefix(name_end, ") Z");
}

static bool is_member(const struct family *family, pid_t pid)
{
    if (getsid(pid) == family->leader)
        return !is_zombie(pid);
    AUTO_BUFFER struct buffer environment = read_file(pid, "environ");
    for (struct slice rest = buffer_slice(&environment); rest.length;) {
        if (slice_equal(slice_take(&rest, 0), slice_of(family->variable)))
            return true;
    }
    return false;
}

/* 0 after the last. */
static pid_t next_member(const struct family *family, DIR *processes)
{
    for (const struct dirent *entry; (entry = readdir(processes));) {
        int64_t pid;
        if (text_to_integer(entry->d_name, &pid) && is_member(family, (pid_t)pid))
            return (pid_t)pid;
    }
    return 0;
}

void family_signal(const struct family *family, int signal_number)
{
    AUTO_BUFFER struct buffer strays = {0};
    DIR *processes = opendir("/proc");
    pid_t pid;
    while (processes && (pid = next_member(family, processes))) {
        if (getpgid(pid) != family->leader)
            buffer_append(&strays, &pid, sizeof pid);
    }
    if (processes)
        closedir(processes);
    kill(-family->leader, signal_number);
    for (size_t i = 0; i < strays.length; i += sizeof pid) {
        memcpy(&pid, strays.data + i, sizeof pid);
        kill(pid, signal_number);
    }
}

bool family_is_alive(const struct family *family)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return kill(-family->leader, 0) == 0;
    bool alive = next_member(family, processes) != 0;
    closedir(processes);
    return alive;
}
