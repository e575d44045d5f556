#include "gateway/proxy/edited_stream.h"

struct edited_stream {
    struct http_stream stream;
    struct http_stream *inner;
    struct response_edit *edit;
};

static struct edited_stream *edited_of(const struct http_stream *stream)
{
    return container_of(stream, struct edited_stream, stream);
}

static bool edited_read(struct http_stream *stream, struct http_part *part)
{
    return http_stream_read(edited_of(stream)->inner, part);
}

static void edited_write(struct http_stream *stream, const struct http_part *part)
{
    const struct edited_stream *edited = edited_of(stream);
    struct http_part copy = *part;
    bool is_final = part->head && !http_is_interim(part->head);
    AUTO_FREE struct http_head *head = is_final ? response_edit_apply(edited->edit, part->head) : NULL;
    copy.head = is_final ? head : part->head;
    http_stream_write(edited->inner, &copy);
}

static void edited_pause(struct http_stream *stream, bool paused)
{
    http_stream_pause(edited_of(stream)->inner, paused);
}

static struct http_stream_status edited_status(const struct http_stream *stream)
{
    return http_stream_status(edited_of(stream)->inner);
}

static void edited_close(struct http_stream *stream, bool discard)
{
    struct edited_stream *edited = edited_of(stream);
    edited->inner->calls->close(edited->inner, discard);
    free(edited->edit);
    free(edited);
}

static void on_changed(void *context)
{
    const struct http_stream *stream = context;
    stream->changed(stream->context);
}

struct http_stream *edited_stream_new(struct http_stream *stream, struct response_edit *edit)
{
    static const struct http_stream_calls calls = {.read = edited_read,
                                                   .write = edited_write,
                                                   .pause = edited_pause,
                                                   .status = edited_status,
                                                   .close = edited_close};
    if (!edit)
        return stream;
    struct edited_stream *edited = memory_new(struct edited_stream);
    *edited = (struct edited_stream){*stream, stream, edit};
    edited->stream.calls = &calls;
    http_stream_set_owner(stream, on_changed, &edited->stream);
    return &edited->stream;
}
