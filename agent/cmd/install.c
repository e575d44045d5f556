#include "agent/cmd/install.h"

#include "agent/launcher/layout.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRELOAD_LIST SLICE("/etc/ld.so.preload")

__asm__(".pushsection .rodata\n"
        "launcher_begin: .incbin \"berth-agent-launcher\"\n"
        "launcher_end:\n"
        ".popsection");
extern const char launcher_begin[] __attribute__((visibility("hidden")));
extern const char launcher_end[] __attribute__((visibility("hidden")));

/* Replaces the file in one step, because an earlier copy may be running. */
static bool put(const char *directory, const char *name, struct slice bytes, struct error *error)
{
    AUTO_FREE char *path = text_format("%s/%s", directory, name);
    AUTO_FREE char *draft = text_format("%s.new", path);
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0755);
    for (ssize_t count; descriptor >= 0 && bytes.length && (count = write(descriptor, bytes.data, bytes.length)) > 0;)
        bytes = slice_after(bytes, (size_t)count);
    if (descriptor >= 0 && close(descriptor) == 0 && !bytes.length && rename(draft, path) == 0)
        return true;
    error_set(error, "cannot write %s: %s", path, strerror(errno));
    unlink(draft);
    return false;
}

/* No option keeps the loader from the image's list of libraries to preload, so the copy has that file's name emptied.
 */
static void forget_preload_list(char *loader, size_t size)
{
    for (char *name; (name = memmem(loader, size, PRELOAD_LIST.data, PRELOAD_LIST.length));)
        memset(name, 0, PRELOAD_LIST.length);
}

static bool copy(const char *source, const char *directory, const char *name, struct error *error)
{
    int descriptor = open(source, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_set(error, "cannot read %s: %s", source, strerror(errno));
    size_t size = (size_t)lseek(descriptor, 0, SEEK_END);
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return error_set(error, "cannot read %s: %s", source, strerror(errno));
    if (text_equal(name, LAYOUT_LOADER))
        forget_preload_list(bytes, size);
    bool copied = put(directory, name, (struct slice){bytes, size}, error);
    munmap(bytes, size);
    return copied;
}

struct destination {
    const char *directory;
    struct error *error;
};

static int copy_loaded(struct dl_phdr_info *object, UNUSED size_t size, void *context)
{
    const struct destination *to = context;
    const char *name = strrchr(object->dlpi_name, '/');
    /* The program itself and the kernel's vDSO have no path. */
    if (!name)
        return 0;
    return !copy(object->dlpi_name, to->directory, object->dlpi_addr == getauxval(AT_BASE) ? LAYOUT_LOADER : name + 1,
                 to->error);
}

static bool make_directory(const char *path, struct error *error)
{
    return mkdir(path, 0755) == 0 || errno == EEXIST || error_set(error, "cannot make %s: %s", path, strerror(errno));
}

bool install(const char *directory, struct error *error)
{
    if (!getauxval(AT_BASE))
        return error_set(error, "an installed agent cannot install another");
    umask(022);
    AUTO_FREE char *libraries = text_format("%s/" LAYOUT_LIBRARIES, directory);
    struct slice launcher = {launcher_begin, (uintptr_t)launcher_end - (uintptr_t)launcher_begin};
    return make_directory(directory, error) && make_directory(libraries, error) &&
           dl_iterate_phdr(copy_loaded, &(struct destination){libraries, error}) == 0 &&
           copy("/proc/self/exe", libraries, LAYOUT_PROGRAM, error) && put(directory, LAYOUT_LAUNCHER, launcher, error);
}
