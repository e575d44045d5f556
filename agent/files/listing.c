#include "agent/files/listing.h"

#include "agent/files/directory.h"
#include "agent/files/name.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>

/* A listing up to this size is never refused for what other calls hold. */
#define SMALL_SIZE ((size_t)16 * 1024)

enum { LEAF = 'l', TO_ENTER = 'd' };

struct listing {
    char *top;
    int depth;
    struct budget *budget;
    size_t charged;
    /* For each entry LEAF or TO_ENTER, its path below the top, and a NUL. It is also the queue of the walk. */
    struct buffer records;
    size_t count;
    size_t entered; /* the records before this offset need no more entering */
    DIR *directory;
    char *prefix; /* its path below the top; NULL before the first step */
    bool enter_children;
    const char **sorted;
    size_t taken;
};

struct listing *listing_new(const char *path, int depth, struct budget *budget)
{
    struct listing *listing = memory_new(struct listing);
    *listing = (struct listing){text_copy(path), depth, budget};
    return listing;
}

void listing_free(struct listing *listing)
{
    budget_charge(listing->budget, &listing->charged, 0);
    directory_close(&listing->directory);
    buffer_free(&listing->records);
    free(listing->sorted);
    free(listing->prefix);
    free(listing->top);
    free(listing);
}

static bool enter(struct listing *listing, const char *prefix, struct failure *failure)
{
    AUTO_FREE char *path = name_join(listing->top, prefix);
    int level = *prefix ? 2 : 1;
    for (const char *at = prefix; *at; at++)
        level += *at == '/';
    listing->enter_children = level < listing->depth;
    text_replace(&listing->prefix, prefix);
    listing->directory = *prefix ? directory_open(AT_FDCWD, path) : opendir(path);
    return listing->directory || (*prefix && directory_is_out_of_reach(errno)) ||
           failure_of_call(failure, "list", path);
}

static bool read_entry(struct listing *listing, struct failure *failure)
{
    const struct dirent *entry = directory_next(listing->directory);
    if (!entry && errno && !directory_is_out_of_reach(errno))
        return failure_of_call(failure, "list", listing->top);
    if (!entry) {
        directory_close(&listing->directory);
        return true;
    }
    AUTO_FREE char *path = name_join(listing->prefix, entry->d_name);
    if (strlen(listing->top) + 1 + strlen(path) >= PATH_MAX)
        return failure_set(failure, ENAMETOOLONG, "a path in the listing is longer than %d bytes: %s/%s", PATH_MAX - 1,
                           listing->top, path);
    buffer_printf(&listing->records, "%c%s%c", entry->d_type == DT_DIR && listing->enter_children ? TO_ENTER : LEAF,
                  path, '\0');
    listing->count++;
    budget_charge(listing->budget, &listing->charged, listing->records.length + listing->count * sizeof(char *));
    if (listing->count > LISTING_MAX_ENTRIES)
        return failure_set(failure, FAILURE_LIMIT, "the listing has more than %d entries; ask for less depth: %s",
                           LISTING_MAX_ENTRIES, listing->top);
    return listing->charged <= SMALL_SIZE || !budget_spent(listing->budget) ||
           failure_set(failure, FAILURE_LIMIT,
                       "the names in all listings and watches take more than %zu MiB; ask for less depth: %s",
                       listing->budget->limit >> 20, listing->top);
}

static int compare(const void *a, const void *b)
{
    return name_compare_paths(*(const char *const *)a, *(const char *const *)b);
}

static void sort(struct listing *listing)
{
    listing->sorted = memory_new_array(const char *, listing->count + 1);
    const char *record = listing->records.data;
    for (size_t i = 0; i < listing->count; i++, record += strlen(record) + 1)
        listing->sorted[i] = record + 1;
    qsort(listing->sorted, listing->count, sizeof *listing->sorted, compare);
}

bool listing_step(struct listing *listing, struct failure *failure)
{
    if (!listing->prefix)
        return enter(listing, "", failure);
    if (listing->directory)
        return read_entry(listing, failure);
    while (listing->entered < listing->records.length) {
        const char *record = listing->records.data + listing->entered;
        listing->entered += strlen(record) + 1;
        if (*record == TO_ENTER)
            return enter(listing, record + 1, failure);
    }
    sort(listing);
    return false;
}

char *listing_take(struct listing *listing)
{
    return listing->taken < listing->count ? name_join(listing->top, listing->sorted[listing->taken++]) : NULL;
}
