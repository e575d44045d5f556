#include "agent/files/watch.h"

#include "agent/files/directory.h"
#include "agent/files/name.h"
#include "agent/files/staged_file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define WATCHED_EVENTS \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR | \
     IN_DONT_FOLLOW | IN_EXCL_UNLINK)
/* What the allocator and the map take for each directory. */
#define OVERHEAD 48

struct watched {
    struct map_node by_number;
    struct list_node unread;
    struct number_text key;
    int number; /* inotify's */
    char *path; /* below the top */
    size_t charged;
};

struct watch {
    char *top;
    ino_t top_inode;
    bool recursive, started;
    struct budget *budget;
    int descriptor, top_number;
    struct map directories;
    struct list unread; /* watched, but not yet searched for what they hold. `reading` is the first */
    DIR *reading;
    /* A rename is two events with one cookie. These are from the first. */
    uint32_t directory_cookie, upload_cookie;
    char *moved_directory;
    enum staged_name upload;
    size_t offset, length;
    _Alignas(struct inotify_event) char input[4096];
};

static struct watched *find(const struct watch *watch, int number)
{
    return map_get(&watch->directories, log_number(number).text, struct watched, by_number);
}

static void set_path(struct watch *watch, struct watched *watched, const char *path)
{
    text_replace(&watched->path, path);
    budget_charge(watch->budget, &watched->charged, sizeof *watched + OVERHEAD + strlen(path));
}

static void forget(struct watch *watch, struct watched *watched)
{
    budget_charge(watch->budget, &watched->charged, 0);
    map_remove(&watch->directories, &watched->by_number);
    list_remove(&watched->unread);
    free(watched->path);
    free(watched);
}

static bool add(struct watch *watch, const char *path, struct failure *failure)
{
    AUTO_FREE char *whole = name_join(watch->top, path);
    int number = inotify_add_watch(watch->descriptor, whole, WATCHED_EVENTS);
    if (number < 0 && errno == ENOSPC)
        return failure_set(failure, FAILURE_LIMIT, "the node's fs.inotify.max_user_watches is used up at %s", whole);
    if (number < 0)
        return (*path && directory_is_out_of_reach(errno)) || failure_of_call(failure, "watch", whole);
    struct watched *watched = find(watch, number);
    if (watched && (number == watch->top_number || text_equal(watched->path, path)))
        return true;
    if (!watched) {
        watched = memory_new(struct watched);
        *watched = (struct watched){.key = log_number(number), .number = number};
        map_insert(&watch->directories, &watched->by_number, watched->key.text);
    }
    set_path(watch, watched, path);
    if (!*path)
        watch->top_number = number;
    if (watch->recursive && !watched->unread.list)
        list_append(&watch->unread, &watched->unread);
    return !budget_spent(watch->budget) ||
           failure_set(failure, FAILURE_LIMIT,
                       "the names in all listings and watches take more than %zu MiB; watch a smaller tree than %s",
                       watch->budget->limit >> 20, watch->top);
}

static bool begin(struct watch *watch, const char *path, struct failure *failure)
{
    struct stat status;
    if (!(watch->top = realpath(path, NULL)) || stat(watch->top, &status) != 0)
        return failure_of_call(failure, "watch", path);
    watch->top_inode = status.st_ino;
    watch->descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->descriptor < 0 && errno == EMFILE)
        return failure_set(failure, FAILURE_LIMIT,
                           "the node's fs.inotify.max_user_instances, or the limit on open files, is used up");
    return watch->descriptor < 0 ? failure_of_call(failure, "watch", path) : add(watch, "", failure);
}

struct watch *watch_new(const char *path, bool recursive, struct budget *budget, struct failure *failure)
{
    struct watch *watch = memory_new(struct watch);
    *watch = (struct watch){.recursive = recursive, .budget = budget, .descriptor = -1};
    map_init(&watch->directories, &fixed_hash_seed);
    if (begin(watch, path, failure))
        return watch;
    watch_free(watch);
    return NULL;
}

static void forget_all(struct watch *watch)
{
    directory_close(&watch->reading);
    map_for_each(watched, &watch->directories, struct watched, by_number)
        forget(watch, watched);
}

void watch_free(struct watch *watch)
{
    forget_all(watch);
    if (watch->descriptor >= 0)
        close(watch->descriptor);
    free(watch->moved_directory);
    free(watch->top);
    free(watch);
}

int watch_descriptor(const struct watch *watch)
{
    return watch->descriptor;
}

bool watch_started(const struct watch *watch)
{
    return watch->started;
}

static void report(struct buffer *events, const char *path, const char *type)
{
    buffer_append_text(events, "{\"name\":");
    name_to_json(events, slice_of(*path ? path : "."));
    buffer_printf(events, ",\"type\":\"EVENT_TYPE_%s\"}\n", type);
}

static void report_found(const struct watch *watch, const struct dirent *entry, const char *path, struct buffer *events)
{
    struct stat status;
    report(events, path, "CREATE");
    if (entry->d_type == DT_REG && fstatat(dirfd(watch->reading), entry->d_name, &status, 0) == 0 && status.st_size)
        report(events, path, "WRITE");
}

static bool search(struct watch *watch, struct watched *watched, struct buffer *events, struct failure *failure)
{
    if (!watch->reading) {
        AUTO_FREE char *whole = name_join(watch->top, watched->path);
        watch->reading = directory_open(AT_FDCWD, whole);
    }
    const struct dirent *entry = watch->reading ? directory_next(watch->reading) : NULL;
    if (!entry && errno && !directory_is_out_of_reach(errno))
        return failure_of_call(failure, "watch", watch->top);
    if (!entry) {
        directory_close(&watch->reading);
        list_remove(&watched->unread);
        return true;
    }
    AUTO_FREE char *path = name_join(watched->path, entry->d_name);
    if (watch->started && !staged_name_of(entry->d_name))
        report_found(watch, entry, path, events);
    return entry->d_type != DT_DIR || add(watch, path, failure);
}

/* The directory that was last moved away is now at `destination`, or for NULL outside the tree. */
static void finish_move(struct watch *watch, const char *destination)
{
    size_t length = strlen(watch->moved_directory);
    map_for_each(watched, &watch->directories, struct watched, by_number) {
        if (!text_has_prefix(watched->path, watch->moved_directory) ||
            (watched->path[length] && watched->path[length] != '/'))
            continue;
        if (destination) {
            AUTO_FREE char *path = text_format("%s%s", destination, watched->path + length);
            set_path(watch, watched, path);
        } else {
            inotify_rm_watch(watch->descriptor, watched->number);
            forget(watch, watched);
        }
    }
    text_replace(&watch->moved_directory, NULL);
}

static void report_change(const struct watch *watch, const struct inotify_event *event, const char *path,
                          struct buffer *events)
{
    bool uploaded = (event->mask & IN_MOVED_TO) && watch->upload && event->cookie == watch->upload_cookie;
    if (uploaded ? watch->upload == STAGED_NAME_NEW : event->mask & (IN_CREATE | IN_MOVED_TO))
        report(events, path, "CREATE");
    if (uploaded || (event->mask & IN_MODIFY))
        report(events, path, "WRITE");
    if (event->mask & IN_ATTRIB)
        report(events, path, "CHMOD");
    if (event->mask & IN_DELETE)
        report(events, path, "REMOVE");
    if (event->mask & IN_MOVED_FROM)
        report(events, path, "RENAME");
}

/* Whether it is about an upload that does not have its name yet. The kernel calls a file without a name "#INODE". */
static bool is_staging(const struct watch *watch, const struct inotify_event *event, const char *path)
{
    int64_t inode;
    if (!event->len || !(event->mask & IN_ATTRIB) || event->name[0] != '#' || !text_to_integer(event->name + 1, &inode))
        return event->len && staged_name_of(event->name);
    AUTO_FREE char *whole = name_join(watch->top, path);
    return lstat(whole, &(struct stat){0}) != 0;
}

static bool take_change(struct watch *watch, const struct inotify_event *event, const char *path, struct buffer *events,
                        struct failure *failure)
{
    if (!is_staging(watch, event, path)) {
        report_change(watch, event, path, events);
    } else if (event->mask & IN_MOVED_FROM) {
        watch->upload = staged_name_of(event->name);
        watch->upload_cookie = event->cookie;
    }
    if (!watch->recursive || !(event->mask & IN_ISDIR) || !event->len)
        return true;
    if (event->mask & IN_MOVED_FROM) {
        watch->moved_directory = text_copy(path);
        watch->directory_cookie = event->cookie;
    }
    if (watch->moved_directory && (event->mask & IN_MOVED_TO))
        finish_move(watch, path);
    /* A change of mode may have made it readable. */
    return !(event->mask & (IN_CREATE | IN_MOVED_TO | IN_ATTRIB)) || add(watch, path, failure);
}

static bool lose_top(const struct watch *watch, struct failure *failure)
{
    return failure_set(failure, ENOENT, "the watched directory was removed or moved: %s", watch->top);
}

static bool take_event(struct watch *watch, const struct inotify_event *event, struct buffer *events,
                       struct failure *failure)
{
    if (event->mask & IN_Q_OVERFLOW)
        return failure_set(failure, FAILURE_LIMIT, "events were lost, as they came faster than they were read, in %s",
                           watch->top);
    if (watch->moved_directory && event->cookie != watch->directory_cookie)
        finish_move(watch, NULL);
    bool is_top = event->wd == watch->top_number;
    if (is_top && (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT | IN_IGNORED)))
        return lose_top(watch, failure);
    struct watched *watched = find(watch, event->wd);
    if (watched && (event->mask & IN_IGNORED))
        forget(watch, watched);
    /* What happens to a directory itself is also reported by its parent. */
    if (!watched || (!event->len && !is_top))
        return true;
    AUTO_FREE char *path = name_join(watched->path, event->len ? event->name : "");
    return take_change(watch, event, path, events, failure);
}

/* Leaves the input empty if no event waits. */
static bool read_input(struct watch *watch, struct failure *failure)
{
    struct stat status;
    bool gone = stat(watch->top, &status) == 0 ? status.st_ino != watch->top_inode : errno == ENOENT;
    ssize_t count = read(watch->descriptor, watch->input, sizeof watch->input);
    watch->offset = 0;
    watch->length = (size_t)MAX(count, 0);
    if (count < 0 && errno != EAGAIN)
        return failure_of_call(failure, "watch", watch->top);
    return count > 0 || !gone || lose_top(watch, failure);
}

static enum watch_result step(struct watch *watch, struct buffer *events, struct failure *failure)
{
    struct watched *unread = list_first(&watch->unread, struct watched, unread);
    if (unread)
        return search(watch, unread, events, failure) ? WATCH_BUSY : WATCH_FAILED;
    watch->started = true;
    if (watch->offset == watch->length && !read_input(watch, failure))
        return WATCH_FAILED;
    if (!watch->length)
        return WATCH_IDLE;
    const struct inotify_event *event = (const void *)(watch->input + watch->offset);
    watch->offset += sizeof *event + event->len;
    return take_event(watch, event, events, failure) ? WATCH_BUSY : WATCH_FAILED;
}

enum watch_result watch_step(struct watch *watch, struct buffer *events, struct failure *failure)
{
    enum watch_result result = step(watch, events, failure);
    /* Its client may be slow to learn of the failure, and other calls need the budget. */
    if (result == WATCH_FAILED)
        forget_all(watch);
    return result;
}
