#include "kube/config/file.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#define SIZE_LIMIT ((size_t)16 << 20)
#define CHUNK 4096

bool file_read(const char *path, struct buffer *contents, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, "%s: %s", path, strerror(errno));
    AUTO_BUFFER struct buffer bytes = {0};
    while (!feof(file) && !ferror(file) && bytes.length <= SIZE_LIMIT)
        buffer_commit(&bytes, fread(buffer_reserve(&bytes, CHUNK), 1, CHUNK, file));
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        return error_set(error, "%s: %s", path, strerror(failure));
    if (bytes.length > SIZE_LIMIT)
        return error_set(error, "%s: larger than 16 MiB", path);
    buffer_free(contents);
    *contents = bytes;
    bytes = (struct buffer){0};
    return true;
}

char *file_read_trimmed(const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!file_read(path, &contents, error))
        return NULL;
    struct slice text = buffer_slice(&contents);
    while (text.length && isspace((unsigned char)*text.data))
        text = (struct slice){text.data + 1, text.length - 1};
    while (text.length && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    if (text.length)
        return text_from_slice(text);
    error_set(error, "%s: the file is empty", path);
    return NULL;
}
