/* A growing buffer of bytes. It has no limit of its own: whoever fills it sets one. */
#pragma once

#include "base/slice.h"

#include <stdarg.h>

/* A zeroed buffer is empty. `data`, once set, is followed by a NUL. */
struct buffer {
    char *data;
    size_t length, capacity;
};

#define AUTO_BUFFER CLEANUP(buffer_free)

/* Room for `count` more bytes at the end; write there, then call buffer_commit. */
char *buffer_reserve(struct buffer *buffer, size_t count);
void buffer_commit(struct buffer *buffer, size_t count);
void buffer_append(struct buffer *buffer, const void *data, size_t length);
void buffer_append_text(struct buffer *buffer, const char *text);
/* `base` is at most 16. */
void buffer_append_number(struct buffer *buffer, uint64_t number, unsigned base);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
__attribute__((format(printf, 2, 0))) void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments);
/* Drops the first `count` bytes. */
void buffer_consume(struct buffer *buffer, size_t count);
/* Hands the contents to the caller as a string, never NULL, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
/* Leaves the buffer empty and usable. */
void buffer_free(struct buffer *buffer);

static inline void buffer_append_slice(struct buffer *buffer, struct slice bytes)
{
    buffer_append(buffer, bytes.data, bytes.length);
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data ? buffer->data : "", buffer->length};
}
