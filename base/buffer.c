#include "base/buffer.h"

#include <stdio.h>

char *buffer_reserve(struct buffer *buffer, size_t count)
{
    size_t needed = buffer->length + count + 1;
    if (!buffer->data || needed > buffer->capacity) {
        buffer->capacity = MAX(needed, buffer->capacity * 2);
        buffer->data = memory_resize(buffer->data, buffer->capacity);
        buffer->data[buffer->length] = '\0';
    }
    return buffer->data + buffer->length;
}

void buffer_commit(struct buffer *buffer, size_t count)
{
    buffer->length += count;
    buffer->data[buffer->length] = '\0';
}

void buffer_append(struct buffer *buffer, const void *data, size_t length)
{
    if (!length)
        return;
    memcpy(buffer_reserve(buffer, length), data, length);
    buffer_commit(buffer, length);
}

void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_append_number(struct buffer *buffer, uint64_t number, unsigned base)
{
    char digits[64];
    buffer_append_slice(buffer, slice_from_number(digits, sizeof digits, number, base));
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    char small[256];
    va_list first;
    va_copy(first, arguments);
    int printed = vsnprintf(small, sizeof small, format, first);
    va_end(first);
    size_t length = (size_t)MAX(printed, 0);
    if (length < sizeof small) {
        buffer_append(buffer, small, length);
        return;
    }
    vsnprintf(buffer_reserve(buffer, length), length + 1, format, arguments);
    buffer_commit(buffer, length);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    if (!count)
        return;
    buffer->length -= count;
    memmove(buffer->data, buffer->data + count, buffer->length + 1);
}

char *buffer_take(struct buffer *buffer)
{
    buffer_reserve(buffer, 0);
    char *text = buffer->data;
    *buffer = (struct buffer){0};
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
